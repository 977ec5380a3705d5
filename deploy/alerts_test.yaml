# promtool test rules deploy/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy topology, and a paused one that falls behind, wake nobody
    interval: 1m
    input_series:
      - {series: 'up{job="freshet"}', values: 1x60}
      - {series: freshet_runner_kafka_up, values: 1x60}
      - {series: 'freshet_topology_state{topology="a",state="failed"}', values: 0x60}
      - {series: 'freshet_topology_lag_records{topology="a"}', values: 900000-1000x60}
      - {series: 'freshet_topology_dead_letters_total{topology="a"}', values: 7x60}
      - {series: 'freshet_edge_full{topology="a",to="c"}', values: 0x60}
      - {series: 'freshet_task_failing{topology="a",component="c"}', values: 0x60}
      - {series: 'freshet_task_tuples_in_total{topology="a",component="c"}', values: 0+60x60}
      - {series: 'freshet_task_watermark_timestamp_seconds{topology="a",component="c"}', values: 0+60x60}
      - {series: 'freshet_topology_state{topology="b",state="paused"}', values: 1x60}
      - {series: 'freshet_topology_lag_records{topology="b"}', values: 20000+1000x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}
  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="freshet"}', values: 0x60}
      - {series: freshet_runner_kafka_up, values: 0x60}
      - {series: 'freshet_topology_state{topology="a",state="failed"}', values: 1x60}
      - {series: 'freshet_topology_lag_records{topology="a"}', values: 20000+1000x60}
      - {series: 'freshet_topology_dead_letters_total{topology="a"}', values: 0+1x60}
      - {series: 'freshet_edge_full{topology="a",to="c"}', values: 1x60}
      - {series: 'freshet_task_failing{topology="a",component="c"}', values: 1x60}
      - {series: 'freshet_task_tuples_in_total{topology="a",component="c"}', values: 0+60x60}
      - {series: 'freshet_task_watermark_timestamp_seconds{topology="a",component="c"}', values: 5x60}
      - {series: 'freshet_topology_state{topology="b",state="starting"}', values: 1x60}
      - {series: 'freshet_task_restored_ratio{topology="b",component="c"}', values: 0+0.01x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="FreshetRunnerDown"}', value: 1}
          - {labels: '{alertname="FreshetKafkaUnreachable"}', value: 1}
          - {labels: '{alertname="FreshetTaskFailing"}', value: 1}
          - {labels: '{alertname="FreshetTopologyDown"}', value: 1}
          - {labels: '{alertname="FreshetRestoreSlow"}', value: 1}
          - {labels: '{alertname="FreshetLagGrowing"}', value: 1}
          - {labels: '{alertname="FreshetBackPressure"}', value: 1}
          - {labels: '{alertname="FreshetEventTimeStuck"}', value: 1}
          - {labels: '{alertname="FreshetDeadLetters"}', value: 1}
