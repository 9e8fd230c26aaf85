# SPDX-License-Identifier: GPL-2.0
#
# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a hung teardown pages until it ends, with its device and its culprit
    interval: 5m
    input_series:
      - series: 'rdma_reftrace_culprit_findings_open{instance="a", type="stuck", severity="critical", device="mlx5_0", culprit="ulp", function="probe"}'
        values: 0x2 1x60 0x9
      - {series: 'rdma_reftrace_stuck_teardowns{instance="a"}', values: 0x2 1x60 0x9}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaReftraceStuckTeardown}
      - eval_time: 5h
        alertname: RdmaReftraceStuckTeardown
        exp_alerts:
          - exp_labels: {instance: a, type: stuck, severity: critical, device: mlx5_0, culprit: ulp, function: probe}
            exp_annotations:
              summary: "A teardown hangs on a, mlx5_0. Culprit: ulp in probe"
              description: &evidence Run `rdma-reftrace check` there, and `rdma-reftrace snapshot FILE` before any reboot.
      - {eval_time: 5h, alertname: RdmaReftraceUnlistedFinding}
      - {eval_time: 5h, alertname: RdmaReftraceKernelFault}
      - {eval_time: 330m, alertname: RdmaReftraceStuckTeardown}

  - name: a leak pages while it is open, and an extra put while it is new
    interval: 5m
    input_series:
      - series: 'rdma_reftrace_culprit_findings_open{instance="a", type="leak", severity="critical", category="pd", device="mlx5_0", culprit="ulp"}'
        values: 1x20
      - series: 'rdma_reftrace_culprit_findings_recent{instance="a", type="over-put", severity="critical", category="driver"}'
        values: 1x5 0x14
    alert_rule_test:
      - eval_time: 10m
        alertname: RdmaReftraceKernelFault
        exp_alerts:
          - &leak
            exp_labels: {instance: a, type: leak, severity: critical, category: pd, device: mlx5_0, culprit: ulp}
            exp_annotations: {summary: "leak pd on a, mlx5_0. Culprit: ulp", description: *evidence}
          - exp_labels: {instance: a, type: over-put, severity: critical, category: driver}
            exp_annotations: {summary: "over-put driver on a. Culprit: unknown", description: *evidence}
      - {eval_time: 1h, alertname: RdmaReftraceKernelFault, exp_alerts: [*leak]}

  - name: a reboot ends the pages, even if the module is not loaded again
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_culprit_findings_open{instance="a", type="stuck", severity="critical"}', values: 1x12}
      - {series: 'rdma_reftrace_culprit_findings_open{instance="a", type="leak", severity="critical"}', values: 1x12}
      - {series: 'node_textfile_mtime_seconds{instance="a", file="/x/rdma_reftrace.prom"}', values: 60x12}
      - {series: 'node_boot_time_seconds{instance="a"}', values: 0x6 2000x5}
    alert_rule_test:
      - eval_time: 30m
        alertname: RdmaReftraceStuckTeardown
        exp_alerts:
          - exp_labels: {instance: a, type: stuck, severity: critical}
            exp_annotations: {summary: "A teardown hangs on a. Culprit: unknown", description: *evidence}
      - {eval_time: 40m, alertname: RdmaReftraceStuckTeardown}
      - {eval_time: 40m, alertname: RdmaReftraceKernelFault}

  - name: a program's refused destroy is told of, with its job, and pages nobody
    interval: 5m
    input_series:
      - series: 'rdma_reftrace_culprit_findings_open{instance="a", type="busy", severity="info", category="cq", device="mlx5_0", culprit="server", workload="Slurm job 4411"}'
        values: 1x12 0x6
      - series: 'rdma_reftrace_culprit_findings_recent{instance="a", type="busy", severity="info", category="cq", device="mlx5_0", culprit="server", workload="Slurm job 4411"}'
        values: 1x5 0x13
    alert_rule_test:
      - eval_time: 10m
        alertname: RdmaReftraceNewFinding
        exp_alerts:
          - exp_labels: &busy {instance: a, type: busy, severity: info, category: cq, device: mlx5_0, culprit: server, workload: Slurm job 4411}
            exp_annotations:
              summary: &server "busy cq on a, mlx5_0. Culprit: server of Slurm job 4411"
              description: Run `rdma-reftrace findings` there.
      - {eval_time: 10m, alertname: RdmaReftraceKernelFault}
      - {eval_time: 40m, alertname: RdmaReftraceNewFinding}
      - eval_time: 1h
        alertname: RdmaReftraceOpenFinding
        exp_alerts:
          - exp_labels: *busy
            exp_annotations:
              summary: *server
              description: Run `rdma-reftrace findings --open` there, and `clear` it once it is dealt with.
      - {eval_time: 80m, alertname: RdmaReftraceOpenFinding}

  - name: a finding that was only counted alerts too, and one that was listed does not
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_findings_total{instance="a", type="leak"}', values: 0x2 1x20}
      - {series: 'rdma_reftrace_findings_total{instance="a", type="miscount"}', values: 0x2 1x20}
      - {series: 'rdma_reftrace_culprit_findings_recent{instance="a", type="miscount"}', values: _x3 1x5 0x14}
      - {series: 'rdma_reftrace_stuck_teardowns{instance="a"}', values: 0x15 1x7}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaReftraceUnlistedFinding
        exp_alerts:
          - exp_labels: {instance: a, type: leak, severity: warning}
            exp_annotations:
              summary: a has a leak finding that was cleared or had no room
              description: Run `rdma-reftrace check` there.
      - {eval_time: 1h, alertname: RdmaReftraceUnlistedFinding}
      - eval_time: 90m
        alertname: RdmaReftraceUnlistedFinding
        exp_alerts:
          - exp_labels: {instance: a, type: stuck, severity: warning}
            exp_annotations:
              summary: a has a stuck finding that was cleared or had no room
              description: Run `rdma-reftrace check` there.

  - name: pinned memory alerts once it has stayed over half, and names the largest workload
    interval: 5m
    input_series:
      - {series: 'node_memory_MemTotal_bytes{instance="a"}', values: 8589934592x12}
      - {series: 'rdma_reftrace_workload_pinned_bytes{instance="a", workload="Slurm job 1"}', values: 3221225472x12}
      - {series: 'rdma_reftrace_workload_pinned_bytes{instance="a", workload="Slurm job 2"}', values: 0x5 2147483648x6}
    alert_rule_test:
      - {eval_time: 35m, alertname: RdmaReftracePinnedMemory}
      - eval_time: 50m
        alertname: RdmaReftracePinnedMemory
        exp_alerts:
          - exp_labels: {instance: a, workload: Slurm job 1, severity: warning}
            exp_annotations:
              summary: MRs pin over half of the memory of a, and Slurm job 1 pins 3GiB
              description: Run `rdma-reftrace objects --group-by stack --sort bytes` there.

  - name: recording that stays off alerts once for the host
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_blind{instance="a", category="pd", reason="off"}', values: 1x6}
      - {series: 'rdma_reftrace_blind{instance="a", category="qp", reason="off"}', values: 1x6}
      - {series: 'rdma_reftrace_blind{instance="b", category="gid", reason="unavailable"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaReftraceRecordingOff}
      - eval_time: 20m
        alertname: RdmaReftraceRecordingOff
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a is not recording 2 of the default categories
              description: Faults will be missed. `rdma-reftrace check` there says how to turn recording on.

  - name: a leak alerts; a plateau, one step and a sawtooth do not
    interval: 1h
    input_series:
      - {series: 'rdma_reftrace_objects{instance="a", category="qp", owner="leak"}', values: 10+1x30}
      - {series: 'rdma_reftrace_objects{instance="a", category="qp", owner="flat"}', values: 900x30}
      - {series: 'rdma_reftrace_objects{instance="a", category="qp", owner="step"}', values: 1x14 900x15}
      - series: 'rdma_reftrace_objects{instance="a", category="qp", owner="saw"}'
        values: 0+9x4 0+90x4 0+900x4 0+999x4 0+9999x4 0+99999x4
    alert_rule_test:
      - {eval_time: 12h, alertname: RdmaReftraceSteadyGrowth}
      - eval_time: 26h
        alertname: RdmaReftraceSteadyGrowth
        exp_alerts:
          - exp_labels: {instance: a, category: qp, owner: leak, severity: warning}
            exp_annotations:
              summary: qp objects of leak on a have grown all day
              description: Take two snapshots there, and compare them with `rdma-reftrace diff`.

  - name: growth alerts for as long as its finding is open
    interval: 1h
    input_series:
      - {series: 'rdma_reftrace_culprit_growth_per_hour{instance="a", severity="warning", category="gid", device="mlx5_0", culprit="ulp"}', values: 2.5x3}
    alert_rule_test:
      - eval_time: 3h
        alertname: RdmaReftraceGrowth
        exp_alerts:
          - exp_labels: {instance: a, category: gid, device: mlx5_0, culprit: ulp, severity: warning}
            exp_annotations:
              summary: ulp on a, mlx5_0, keeps 2.5 more gid an hour
              description: Run `rdma-reftrace findings --open` there, for the call path.
      - {eval_time: 4h, alertname: RdmaReftraceGrowth}

  - name: drops alert while they go on
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_drops_total{instance="a", reason="object_pool"}', values: 7x11 8+1x3 11x20}
    alert_rule_test:
      - {eval_time: 50m, alertname: RdmaReftraceDroppedEvents}
      - eval_time: 70m
        alertname: RdmaReftraceDroppedEvents
        exp_alerts:
          - exp_labels: {instance: a, reason: object_pool, severity: info}
            exp_annotations:
              summary: "a is dropping events: object_pool"
              description: Faults may be missed. See `rdma-reftrace status` there.
      - {eval_time: 150m, alertname: RdmaReftraceDroppedEvents}

  - name: an unconfirmed hook alerts, and a missing one does not
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_hooks{instance="a", state="unconfirmed"}', values: 0x3 2x3}
      - {series: 'rdma_reftrace_hooks{instance="a", state="missing"}', values: 5x7}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaReftraceBlindHook}
      - eval_time: 30m
        alertname: RdmaReftraceBlindHook
        exp_alerts:
          - exp_labels: {instance: a, state: unconfirmed, severity: warning}
            exp_annotations:
              summary: a has 2 unconfirmed hooks
              description: Faults will be missed. `rdma-reftrace status` there says what is lost.

  - name: a file that is no longer written alerts
    interval: 5m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="a", file="/x/rdma_reftrace.prom"}', values: 0+300x6 1800x9}
      - {series: 'node_textfile_mtime_seconds{instance="a", file="/x/other.prom"}', values: 0x16}
    alert_rule_test:
      - {eval_time: 30m, alertname: RdmaReftraceStaleMetrics}
      - eval_time: 1h
        alertname: RdmaReftraceStaleMetrics
        exp_alerts:
          - exp_labels: {instance: a, file: /x/rdma_reftrace.prom, severity: warning}
            exp_annotations:
              summary: a has stopped writing rdma_reftrace metrics
              description: Check that the module is loaded and that rdma-reftrace-metrics.timer runs.
