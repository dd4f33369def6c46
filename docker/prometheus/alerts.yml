groups:
  - name: nearfar
    rules:
      - alert: NearfarDown
        expr: absent(up{job="nearfar"} == 1)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No replica answers. Read the service's log.

      - alert: NearfarReplicaDown
        expr: up{job="nearfar"} == 0 and max_over_time(up{job="nearfar"}[1d]) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has stopped answering. Any other replicas now hold its namespaces."

      - alert: NearfarRestarting
        expr: changes(process_start_time_seconds{job="nearfar"}[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. If it runs out of memory, lower NEARFAR_MEMORY_BUDGET_MB."

      # Scrapes and liveness checks succeed without the database, so they must not dilute the share.
      - alert: NearfarFailingRequests
        expr: |
          sum by (instance) (rate(nearfar_errors_total{status=~"5.."}[5m]))
            / sum by (instance) (rate(nearfar_request_seconds_count{route!~"metrics|live"}[5m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of requests. Check the database, its disk, the embedder and the load."

      - alert: NearfarSlowRecalls
        expr: |
          histogram_quantile(0.95,
            sum by (instance, le) (rate(nearfar_request_seconds_bucket{route="recall_memories"}[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of recalls on {{ $labels.instance }} take more than 250 ms. See which stage is slow."

      - alert: NearfarDegradedRecalls
        expr: |
          sum by (instance) (rate(nearfar_degraded_recalls_total[5m]))
            / sum by (instance) (rate(nearfar_recalls_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} answers from the lexical arm alone. Check the embedder."

      - alert: NearfarIndexLagging
        expr: min_over_time(nearfar_index_pending_rows[15m]) > 50000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The far index of {{ $labels.instance }} is behind, so recalls scan more. Write more slowly, or add cores."

      # A full budget is normal. Loading indexes all the time is not.
      - alert: NearfarIndexesDoNotFit
        expr: |
          nearfar_index_bytes / nearfar_index_budget_bytes > 0.8
            and on (instance)
          sum by (instance) (rate(nearfar_index_events_total{event=~"build|restore"}[10m]))
            / sum by (instance) (rate(nearfar_recalls_total[10m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps reloading indexes. Raise NEARFAR_MEMORY_BUDGET_MB, or add a replica."

      - alert: NearfarSnapshotsFailing
        expr: increase(nearfar_index_events_total{event="snapshot_failure"}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot save snapshots, so its next start will be slow. Check its disk."

      # Push-outs alone are no fault. These are ones that, by the feedback, buy nothing.
      - alert: NearfarFarVoteNotPaying
        expr: |
          sum by (fusion, w, rerank) (rate(nearfar_pushed_out_total[6h]))
            / sum by (fusion, w, rerank) (rate(nearfar_recalls_with_far_rows_total[6h])) > 2
            and
          sum by (fusion, w, rerank) (increase(nearfar_feedback_total{used=~"far|both"}[6h]))
            / (sum by (fusion, w, rerank) (increase(nearfar_feedback_total[6h])) > 200) < 0.01
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "At w = {{ $labels.w }} under {{ $labels.fusion }}, far rows push near ones out but are hardly used. Try a lower w."
