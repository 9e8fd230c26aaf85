# SPDX-License-Identifier: GPL-2.0
groups:
  - name: rdma_reftrace
    rules:
      # The second half catches a finding that was made before the first scrape.
      - alert: RdmaReftraceNewFinding
        expr: |
          increase(rdma_reftrace_findings_total[30m]) > 0
          or
          (rdma_reftrace_findings_total > 0 unless rdma_reftrace_findings_total offset 30m)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a new {{ $labels.type }} finding"
          description: Run `rdma-reftrace findings` there.

      - alert: RdmaReftraceStuckTeardown
        expr: rdma_reftrace_stuck_teardowns > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a teardown that is stuck"
          description: Run `rdma-reftrace findings --open` there.

      - alert: RdmaReftraceOpenFinding
        expr: rdma_reftrace_findings_open{type!~"stuck|growth"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has an open {{ $labels.type }} finding"
          description: Run `rdma-reftrace findings --open` there, and `clear` it once it is dealt with.

      - alert: RdmaReftraceGrowth
        expr: rdma_reftrace_growth_per_hour > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.owner }} on {{ $labels.instance }} keeps {{ $value }} more {{ $labels.category }} an hour"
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
          summary: "{{ $labels.category }} objects of {{ $labels.owner }} on {{ $labels.instance }} have grown all day"
          description: Take two snapshots there, and compare them with `rdma-reftrace diff`.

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
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has stopped writing rdma_reftrace metrics"
          description: Check that the module is loaded and that rdma-reftrace-metrics.timer runs.
