# promtool test rules alerts.test.yml. In each test, `bad` must fire and `good` must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: replicas stop one after the other, and one never ran
    interval: 1m
    input_series:
      - { series: 'up{job="nearfar", instance="bad"}', values: 1x5 0x30 }
      - { series: 'up{job="nearfar", instance="good"}', values: 1x20 0x15 }
      - { series: 'up{job="nearfar", instance="unused"}', values: 0x36 }
    alert_rule_test:
      - { eval_time: 8m, alertname: NearfarReplicaDown }
      - eval_time: 15m
        alertname: NearfarReplicaDown
        exp_alerts:
          - exp_labels: { severity: warning, job: nearfar, instance: bad }
            exp_annotations:
              summary: bad has stopped answering. Any other replicas now hold its namespaces.
      - { eval_time: 22m, alertname: NearfarDown }
      - eval_time: 24m
        alertname: NearfarDown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: No replica answers. Read the service's log.

  - name: a crash loop, and one upgrade
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="nearfar", instance="bad"}', values: 1x3 2x3 3x3 4x3 }
      - { series: 'process_start_time_seconds{job="nearfar", instance="good"}', values: 1x7 2x7 }
    alert_rule_test:
      - eval_time: 15m
        alertname: NearfarRestarting
        exp_alerts:
          - exp_labels: { severity: warning, job: nearfar, instance: bad }
            exp_annotations:
              summary: bad keeps restarting. If it runs out of memory, lower NEARFAR_MEMORY_BUDGET_MB.

  - name: an outage among many scrapes, and a caller's own mistakes
    interval: 1m
    input_series:
      - { series: 'nearfar_errors_total{instance="bad", status="503"}', values: 0+6x20 }
      - { series: 'nearfar_request_seconds_count{instance="bad", route="ready"}', values: 0+6x20 }
      - { series: 'nearfar_request_seconds_count{instance="bad", route="metrics"}', values: 0+600x20 }
      - { series: 'nearfar_errors_total{instance="good", status="422"}', values: 0+50x20 }
      - { series: 'nearfar_errors_total{instance="good", status="503"}', values: 0+1x20 }
      - { series: 'nearfar_request_seconds_count{instance="good", route="store_memory"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: NearfarFailingRequests
        exp_alerts:
          - exp_labels: { severity: page, instance: bad }
            exp_annotations:
              summary: bad fails over 5% of requests. Check the database, its disk, the embedder and the load.

  - name: slow recalls, and slow batches
    interval: 1m
    input_series:
      - { series: 'nearfar_request_seconds_bucket{instance="bad", route="recall_memories", le="0.25"}', values: 0+90x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="bad", route="recall_memories", le="1.0"}', values: 0+100x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="bad", route="recall_memories", le="+Inf"}', values: 0+100x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="good", route="recall_memories", le="0.25"}', values: 0+99x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="good", route="recall_memories", le="1.0"}', values: 0+100x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="good", route="recall_memories", le="+Inf"}', values: 0+100x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="good", route="store_memories", le="1.0"}', values: 0+100x20 }
      - { series: 'nearfar_request_seconds_bucket{instance="good", route="store_memories", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: NearfarSlowRecalls
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: Over 5% of recalls on bad take more than 250 ms. See which stage is slow.

  - name: an embedder that is down, and one that hiccups
    interval: 1m
    input_series:
      - { series: 'nearfar_degraded_recalls_total{instance="bad"}', values: 0+100x20 }
      - { series: 'nearfar_recalls_total{instance="bad", fusion="absolute", w="0.75"}', values: 0+100x20 }
      - { series: 'nearfar_degraded_recalls_total{instance="good"}', values: 0+1x20 }
      - { series: 'nearfar_recalls_total{instance="good", fusion="absolute", w="0.75"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: NearfarDegradedRecalls
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad answers from the lexical arm alone. Check the embedder.

  - name: a backlog that stays, and bulk loads that are absorbed
    interval: 1m
    input_series:
      - { series: 'nearfar_index_pending_rows{instance="bad"}', values: 60000+100x40 }
      - { series: 'nearfar_index_pending_rows{instance="good"}', values: 900000x9 0 900000x9 0 900000x18 }
    alert_rule_test:
      - eval_time: 35m
        alertname: NearfarIndexLagging
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: The far index of bad is behind, so recalls scan more. Write more slowly, or add cores.

  - name: a full budget with and without reloads, and a replica that is warming up
    interval: 1m
    input_series:
      - { series: 'nearfar_index_bytes{instance="bad"}', values: 99x30 }
      - { series: 'nearfar_index_budget_bytes{instance="bad"}', values: 100x30 }
      - { series: 'nearfar_index_events_total{instance="bad", event="build"}', values: 0+50x30 }
      - { series: 'nearfar_recalls_total{instance="bad"}', values: 0+100x30 }
      - { series: 'nearfar_index_bytes{instance="good"}', values: 99x30 }
      - { series: 'nearfar_index_budget_bytes{instance="good"}', values: 100x30 }
      - { series: 'nearfar_index_events_total{instance="good", event="build"}', values: 0+2x30 }
      - { series: 'nearfar_index_events_total{instance="good", event="catch_up"}', values: 0+50x30 }
      - { series: 'nearfar_recalls_total{instance="good"}', values: 0+100x30 }
      - { series: 'nearfar_index_bytes{instance="warming"}', values: 0+1x30 }
      - { series: 'nearfar_index_budget_bytes{instance="warming"}', values: 100x30 }
      - { series: 'nearfar_index_events_total{instance="warming", event="build"}', values: 0+50x30 }
      - { series: 'nearfar_recalls_total{instance="warming"}', values: 0+100x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: NearfarIndexesDoNotFit
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad keeps reloading indexes. Raise NEARFAR_MEMORY_BUDGET_MB, or add a replica.

  - name: a snapshot fails once
    interval: 1m
    input_series:
      - { series: 'nearfar_index_events_total{instance="bad", event="snapshot_failure"}', values: 0x5 1x50 }
      - { series: 'nearfar_index_events_total{instance="good", event="snapshot"}', values: 0+1x55 }
    alert_rule_test:
      - eval_time: 10m
        alertname: NearfarSnapshotsFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, event: snapshot_failure }
            exp_annotations:
              summary: bad cannot save snapshots, so its next start will be slow. Check its disk.
      - { eval_time: 50m, alertname: NearfarSnapshotsFailing }

  - name: push-outs that buy nothing (1), that pay (0.75), with too little feedback (0.5), and none (0)
    interval: 1m
    input_series:
      - { series: 'nearfar_pushed_out_total{fusion="absolute", w="1"}', values: 0+80x120 }
      - { series: 'nearfar_recalls_with_far_rows_total{fusion="absolute", w="1"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="1", used="near"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="1", used="far"}', values: 0x120 }
      - { series: 'nearfar_pushed_out_total{fusion="absolute", w="0.75"}', values: 0+60x120 }
      - { series: 'nearfar_recalls_with_far_rows_total{fusion="absolute", w="0.75"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0.75", used="near"}', values: 0+8x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0.75", used="far"}', values: 0+2x120 }
      - { series: 'nearfar_pushed_out_total{fusion="absolute", w="0.5"}', values: 0+30x120 }
      - { series: 'nearfar_recalls_with_far_rows_total{fusion="absolute", w="0.5"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0.5", used="near"}', values: 0+1x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0.5", used="far"}', values: 0x120 }
      - { series: 'nearfar_pushed_out_total{fusion="absolute", w="0"}', values: 0x120 }
      - { series: 'nearfar_recalls_with_far_rows_total{fusion="absolute", w="0"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0", used="near"}', values: 0+10x120 }
      - { series: 'nearfar_feedback_total{fusion="absolute", w="0", used="far"}', values: 0x120 }
    alert_rule_test:
      - eval_time: 2h
        alertname: NearfarFarVoteNotPaying
        exp_alerts:
          - exp_labels: { severity: info, fusion: absolute, w: "1" }
            exp_annotations:
              summary: At w = 1 under absolute, far rows push near ones out but are hardly used. Try a lower w.
