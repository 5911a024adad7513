# Prometheus alert rules. They expect the scrape job to be named `quittance`.
groups:
  - name: quittance
    rules:
      - alert: QuittanceDown
        expr: max(up{job="quittance"}) == 0 or absent(up{job="quittance"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No web process can be scraped, so every other alert is blind.
          runbook: docs/operations.md#quittancedown

      - alert: JobLate
        expr: max by (name) (quittance_job_late) == 1
        labels: {severity: page}
        annotations:
          summary: The job {{ $labels.name }} has stopped succeeding.
          runbook: docs/operations.md#joblate

      - alert: AuditFailed
        expr: max(quittance_job_failed{name="audit"}) == 1
        labels: {severity: page}
        annotations:
          summary: The audit of the books failed.
          runbook: docs/operations.md#auditfailed

      - alert: MoneyLate
        expr: max by (watch) (quittance_watch_items{watch=~"overdue_charges|stuck_charges|unsent_events"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.watch }}: {{ $value }}"
          runbook: docs/operations.md#moneylate

      - alert: CallsTurnedAway
        expr: max(quittance_watch_items{watch="calls_turned_away"}) > 0
        labels: {severity: page}
        annotations:
          summary: A provider answers 401, 403 or 429 to {{ $value }} of our calls.
          runbook: docs/operations.md#callsturnedaway

      - alert: DisputeDeadlineNear
        expr: max(quittance_watch_items{watch="dispute_deadlines"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Disputes with no answer, and under three days to give one: {{ $value }}"
          runbook: docs/operations.md#disputedeadlinenear

      - alert: ItemsNeedAttention
        expr: >-
          max by (watch) (
            quittance_watch_items{watch!~"overdue_charges|stuck_charges|unsent_events|calls_turned_away|dispute_deadlines|.*_left_paused"}
            * quittance_watch_alarming
          ) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.watch }}: {{ $value }}"
          runbook: docs/operations.md#itemsneedattention

      - alert: JobFailed
        expr: max by (name) (quittance_job_failed{name!="audit"}) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The last run of {{ $labels.name }} failed.
          runbook: docs/operations.md#jobfailed

      - alert: DeclineRateHigh
        expr: >-
          max by (provider) (quittance_provider_recent_declines / (quittance_provider_recent_payments >= 50)) > 0.3
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.provider }} declines {{ $value | humanizePercentage }} of payments."
          runbook: docs/operations.md#declineratehigh

      - alert: LeftPaused
        expr: max by (provider) (quittance_provider_paused) == 1 or max by (name) (quittance_job_paused) == 1
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.provider }}{{ $labels.name }} has been paused for six hours."
          runbook: docs/operations.md#leftpaused
