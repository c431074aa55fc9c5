# Prometheus alert rules for Waybill. They expect a scrape job called `waybill`.
groups:
  - name: waybill-broker
    rules:
      - alert: WaybillDown
        expr: up{job="waybill"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Waybill at {{ $labels.instance }} is down, or still recovering"

      - alert: WaybillRestarting
        expr: changes(waybill_process_start_time_seconds[30m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "Waybill at {{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"

      - alert: WaybillDiskFull
        expr: waybill_disk_room_bytes < 1024 * 1024
        labels:
          severity: critical
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, and messages are refused"

      - alert: WaybillDiskFillingUp
        expr: >-
          predict_linear(waybill_disk_room_bytes[30m], 4 * 3600) < 0
          and waybill_disk_room_bytes < waybill_disk_size_bytes / 4
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within four hours"

      - alert: WaybillShortOfFileHandles
        expr: waybill_process_open_fds / waybill_process_max_fds > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file handles"

      - alert: WaybillWebhookFailing
        expr: increase(waybill_webhook_failures_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot deliver its alerts to the webhook"

  # A single node has none of these series. An empty `vhost` is the directory of users and hosts.
  - name: waybill-cluster
    rules:
      - alert: WaybillNoQuorum
        expr: waybill_cluster_has_quorum == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach a majority of its cluster"
          description: "See `waybill cluster status`."

      - alert: WaybillNodeMissing
        expr: max by (job) (waybill_cluster_nodes - waybill_cluster_nodes_reachable) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "A node of the cluster is out of touch with {{ $value }} of the others"

      - alert: WaybillNoSpareCopy
        expr: count by (job) (waybill_journal_spare_copies == 0) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} journals would stop if another node failed"

      - alert: WaybillFrequentElections
        expr: max by (job, vhost) (changes(waybill_journal_term[15m])) > 5
        labels:
          severity: warning
        annotations:
          summary: "The journal of '{{ $labels.vhost }}' has had {{ $value }} elections in 15 minutes"

      - alert: WaybillLeftDrained
        expr: waybill_cluster_drained == 1
        for: 4h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has been drained for four hours"

  - name: waybill-messages
    rules:
      - alert: WaybillDeadLetters
        expr: waybill_queue_dead_letters > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Queue {{ $labels.queue }} holds {{ $value }} dead letters"
          description: "See why with `waybill dead-letters groups`."

      - alert: WaybillOldMessage
        expr: >-
          waybill_queue_oldest_message_age_seconds > 15 * 60
          unless ignoring (owner) (waybill_queue_dead_letters or waybill_queue_paused)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Queue {{ $labels.queue }} has a message {{ $value | humanizeDuration }} old"

      - alert: WaybillNoConsumers
        expr: >-
          (waybill_queue_oldest_message_age_seconds > 0 and waybill_queue_consumers == 0)
          unless ignoring (owner) (waybill_queue_dead_letters or waybill_queue_paused)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Queue {{ $labels.queue }} has messages and no consumer"

      - alert: WaybillDeepQueue
        expr: waybill_queue_messages_waiting > 100000 unless waybill_stream_records
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Queue {{ $labels.queue }} has {{ $value | humanize }} messages waiting"

      - alert: WaybillRefusingMessages
        expr: increase(waybill_messages_refused_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A full queue or disk in {{ $labels.vhost }} is refusing messages"

      - alert: WaybillUnroutableMessages
        expr: rate(waybill_messages_unroutable_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Messages in {{ $labels.vhost }} are reaching no queue"

  - name: waybill-outbox
    rules:
      - alert: WaybillOutboxDown
        expr: waybill_outbox_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The outbox {{ $labels.table }} is not being relayed"

      - alert: WaybillOutboxBehind
        expr: waybill_outbox_lag_seconds > 60
        labels:
          severity: warning
        annotations:
          summary: "The outbox {{ $labels.table }} is {{ $value | humanizeDuration }} behind"

      - alert: WaybillOutboxParkedRows
        expr: waybill_outbox_rows_parked > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The outbox {{ $labels.table }} has {{ $value }} parked rows"
