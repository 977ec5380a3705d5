# Prometheus alert rules. Every runner of a topology reports its topology_ and edge_ metrics, so those take max.
groups:
  - name: freshet
    rules:
      - alert: FreshetRunnerDown
        # Change the job to the name under which you scrape the runners.
        expr: up{job=~".*freshet.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Runner {{ $labels.instance }} does not answer"
          description: "Its tasks move to the other runners, if there are any. The end of its log says why it stopped."
      - alert: FreshetKafkaUnreachable
        expr: freshet_runner_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Runner {{ $labels.instance }} gets no answer from Kafka"
          description: "Check the brokers, the network and the runner's credentials. It carries on by itself when they are back."
      - alert: FreshetTaskFailing
        expr: max by (topology, component) (freshet_task_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} keeps failing"
          description: "`status {{ $labels.topology }}` shows the error. Mend its cause, or `skip` the tuple."
      - alert: FreshetTopologyDown
        # A failed topology is tried again, so its state moves between these.
        expr: max by (topology) (freshet_topology_state{state=~"failed|waiting|starting|rescaling"}) == 1 unless on (topology) freshet_task_restored_ratio
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} has tasks that do not run"
          description: "`status {{ $labels.topology }}` shows the error that stopped it, or that no runner has it."
      - alert: FreshetRestoreSlow
        expr: min by (topology, component) (freshet_task_restored_ratio)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} is still restoring, at {{ $value | humanizePercentage }}"
          description: "If this starts again and again, the runner may be killed for lack of memory."
      - alert: FreshetLagGrowing
        expr: |
          max by (topology) (freshet_topology_lag_records) > 10000
          and max by (topology) (deriv(freshet_topology_lag_records[10m])) > 0
          unless max by (topology) (freshet_topology_state{state=~"paused|killed|stopped"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }} is {{ $value | humanize }} records behind, and losing ground"
          description: "`status {{ $labels.topology }}` names the bottleneck. Add runners before the input's retention runs out."
      - alert: FreshetBackPressure
        expr: max by (topology, to) (avg_over_time(freshet_edge_full[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.to }} of {{ $labels.topology }} holds the spouts back"
          description: "Add runners if its tasks are evenly loaded. If they are skewed, one key is hot."
      - alert: FreshetEventTimeStuck
        expr: |
          max by (topology, component) (changes(freshet_task_watermark_timestamp_seconds[15m])) == 0
          and sum by (topology, component) (rate(freshet_task_tuples_in_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} takes tuples, and its event time stands still"
          description: "Its windows do not close. `status {{ $labels.topology }}` names the partition that holds time back."
      - alert: FreshetDeadLetters
        expr: max by (topology) (increase(freshet_topology_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }} is setting inputs aside"
          description: "`dlq list {{ $labels.topology }}` shows why. Replay them once the code is fixed."
