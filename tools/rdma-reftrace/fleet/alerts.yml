# SPDX-License-Identifier: GPL-2.0
#
# severity=critical is meant to page, warning to make a ticket, and info to be looked up.
# Documentation/fleet.rst says which finding gets which.
groups:
  - name: rdma_reftrace
    rules:
      # The file of metrics outlives a reboot. If nothing has written it since, its faults are over.
      - record: instance:rdma_reftrace_outdated:bool
        expr: |
          max by (instance) (node_textfile_mtime_seconds{file=~"(.*/)?rdma_reftrace.prom"})
          < bool on (instance) node_boot_time_seconds

      - alert: RdmaReftraceStuckTeardown
        expr: |
          rdma_reftrace_culprit_findings_open{type="stuck", severity="critical"} > 0
          unless on (instance) instance:rdma_reftrace_outdated:bool == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            A teardown hangs on {{ $labels.instance }}{{ with $labels.device }}, {{ . }}{{ end }}.
            Culprit: {{ or $labels.culprit "unknown" }}{{ with $labels.function }} in {{ . }}{{ end }}{{ with $labels.workload }} of {{ . }}{{ end }}
          description: &evidence Run `rdma-reftrace check` there, and `rdma-reftrace snapshot FILE` before any reboot.

      # An extra put is resolved as soon as its object has gone, so a recent finding counts too.
      - alert: RdmaReftraceKernelFault
        expr: |
          (
            rdma_reftrace_culprit_findings_open{type!="stuck", severity="critical"} > 0
            or
            rdma_reftrace_culprit_findings_recent{type!="stuck", severity="critical"} > 0
          )
          unless on (instance) instance:rdma_reftrace_outdated:bool == 1
        labels:
          severity: critical
        annotations:
          summary: &finding >-
            {{ $labels.type }} {{ $labels.category }} on {{ $labels.instance }}{{ with $labels.device }}, {{ . }}{{ end }}.
            Culprit: {{ or $labels.culprit "unknown" }}{{ with $labels.function }} in {{ . }}{{ end }}{{ with $labels.workload }} of {{ . }}{{ end }}
          description: *evidence

      # These two take their severity from the metric: warning for the kernel, info for a program.
      - alert: RdmaReftraceNewFinding
        expr: rdma_reftrace_culprit_findings_recent{severity!="critical"} > 0
        annotations:
          summary: *finding
          description: Run `rdma-reftrace findings` there.

      - alert: RdmaReftraceOpenFinding
        expr: rdma_reftrace_culprit_findings_open{type!="growth", severity!="critical"} > 0
        annotations:
          summary: *finding
          description: Run `rdma-reftrace findings --open` there, and `clear` it once it is dealt with.

      # The module also counts the findings that were cleared or had no room. Nobody knows whose
      # fault those are, and a tenant can provoke them, so they do not page.
      - alert: RdmaReftraceUnlistedFinding
        expr: |
          (
            increase(rdma_reftrace_findings_total{type!="busy"}[30m]) > 0
            unless on (instance, type) max_over_time(rdma_reftrace_culprit_findings_recent[35m]) > 0
          )
          or on (instance, type)
          (
            label_replace(rdma_reftrace_stuck_teardowns, "type", "stuck", "", "") > 0
            unless on (instance, type) rdma_reftrace_culprit_findings_open > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a {{ $labels.type }} finding that was cleared or had no room"
          description: Run `rdma-reftrace check` there.

      - alert: RdmaReftraceGrowth
        expr: rdma_reftrace_culprit_growth_per_hour > 0
        annotations:
          summary: >-
            {{ or $labels.culprit "Something" }} on {{ $labels.instance }}{{ with $labels.device }}, {{ . }},{{ end }}
            keeps {{ $value }} more {{ $labels.category }} an hour
          description: Run `rdma-reftrace findings --open` there, for the call path.

      # Load comes and goes, but a leak raises the floor. A single step raises it only once.
      - alert: RdmaReftraceSteadyGrowth
        expr: |
          min_over_time(rdma_reftrace_objects[6h]) > min_over_time(rdma_reftrace_objects[6h] offset 6h)
          and
          min_over_time(rdma_reftrace_objects[6h] offset 6h) > min_over_time(rdma_reftrace_objects[6h] offset 12h)
          and
          min_over_time(rdma_reftrace_objects[6h] offset 12h) > min_over_time(rdma_reftrace_objects[6h] offset 18h)
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.category }} objects of {{ $labels.owner }} on
            {{ $labels.instance }}{{ with $labels.device }}, {{ . }},{{ end }} have grown all day
          description: Take two snapshots there, and compare them with `rdma-reftrace diff`.

      # It names the workload that pins the most.
      - alert: RdmaReftracePinnedMemory
        expr: |
          topk by (instance) (1, rdma_reftrace_workload_pinned_bytes)
          and on (instance)
          sum by (instance) (rdma_reftrace_workload_pinned_bytes) > on (instance) 0.5 * node_memory_MemTotal_bytes
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: MRs pin over half of the memory of {{ $labels.instance }}, and {{ $labels.workload }} pins {{ humanize1024 $value }}B
          description: Run `rdma-reftrace objects --group-by stack --sort bytes` there.

      - alert: RdmaReftraceRecordingOff
        expr: count without (category, reason) (rdma_reftrace_blind{reason="off"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not recording {{ $value }} of the default categories"
          description: Faults will be missed. `rdma-reftrace check` there says how to turn recording on.

      - alert: RdmaReftraceDroppedEvents
        expr: increase(rdma_reftrace_drops_total[30m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} is dropping events: {{ $labels.reason }}"
          description: Faults may be missed. See `rdma-reftrace status` there.

      # A hook that is missing or waiting is normal. These two states mean that a function runs unseen.
      - alert: RdmaReftraceBlindHook
        expr: rdma_reftrace_hooks{state=~"unconfirmed|failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} {{ $labels.state }} hooks"
          description: Faults will be missed. `rdma-reftrace status` there says what is lost.

      - alert: RdmaReftraceStaleMetrics
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?rdma_reftrace.prom"} > 600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has stopped writing rdma_reftrace metrics"
          description: Check that the module is loaded and that rdma-reftrace-metrics.timer runs.
