# SPDX-License-Identifier: GPL-2.0
#
# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a finding alerts while it is new
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_findings_total{instance="a", type="leak"}', values: 0x11 1x20}
      - {series: 'rdma_reftrace_findings_total{instance="a", type="busy"}', values: 0x32}
    alert_rule_test:
      - {eval_time: 50m, alertname: RdmaReftraceNewFinding}
      - eval_time: 65m
        alertname: RdmaReftraceNewFinding
        exp_alerts: &leak
          - exp_labels: {instance: a, type: leak, severity: warning}
            exp_annotations:
              summary: a has a new leak finding
              description: Run `rdma-reftrace findings` there.
      - {eval_time: 2h, alertname: RdmaReftraceNewFinding}

  - name: so does one from before the first scrape
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_findings_total{instance="a", type="leak"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaReftraceNewFinding, exp_alerts: *leak}
      - {eval_time: 1h, alertname: RdmaReftraceNewFinding}

  - name: a hang and an open finding alert until they end
    interval: 5m
    input_series:
      - {series: 'rdma_reftrace_stuck_teardowns{instance="a"}', values: 0x2 1x60 0x9}
      - {series: 'rdma_reftrace_findings_open{instance="a", type="stuck"}', values: 0x2 1x60 0x9}
      - {series: 'rdma_reftrace_findings_open{instance="a", type="busy"}', values: 0x2 1x60 0x9}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdmaReftraceStuckTeardown}
      - eval_time: 5h
        alertname: RdmaReftraceStuckTeardown
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a has a teardown that is stuck
              description: Run `rdma-reftrace findings --open` there.
      - eval_time: 5h
        alertname: RdmaReftraceOpenFinding
        exp_alerts:
          - exp_labels: {instance: a, type: busy, severity: warning}
            exp_annotations:
              summary: a has an open busy finding
              description: Run `rdma-reftrace findings --open` there, and `clear` it once it is dealt with.
      - {eval_time: 330m, alertname: RdmaReftraceStuckTeardown}
      - {eval_time: 330m, alertname: RdmaReftraceOpenFinding}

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
      - {series: 'rdma_reftrace_growth_per_hour{instance="a", category="gid", owner="ulp", function="probe"}', values: 2.5x3}
    alert_rule_test:
      - eval_time: 3h
        alertname: RdmaReftraceGrowth
        exp_alerts:
          - exp_labels: {instance: a, category: gid, owner: ulp, function: probe, severity: warning}
            exp_annotations:
              summary: ulp on a keeps 2.5 more gid an hour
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
          - exp_labels: {instance: a, file: /x/rdma_reftrace.prom, severity: info}
            exp_annotations:
              summary: a has stopped writing rdma_reftrace metrics
              description: Check that the module is loaded and that rdma-reftrace-metrics.timer runs.
