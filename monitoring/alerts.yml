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
        expr: waybill_queue_messages_waiting > 100000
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
