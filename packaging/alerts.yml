# Example alert rules for Prometheus. They fit the metrics of ssl2d and of ssl2:metrics/0 alike.
groups:
  - name: ssl2
    rules:
      # Shorten the week for certificates that live less than a month.
      - alert: Ssl2CertificateExpiresSoon
        expr: 0 <= ssl2_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate for {{ $labels.name }} expires within a week.

      - alert: Ssl2CertificateExpired
        expr: ssl2_certificate_expiry_timestamp_seconds < time()
        labels: {severity: critical}
        annotations:
          summary: The certificate for {{ $labels.name }} has expired.

      # A load balancer's probe connects and closes, so that cause is left out.
      - alert: Ssl2HandshakesFail
        expr: |
          sum without (cause) (rate(ssl2_listener_handshake_failures_total{cause!="closed"}[5m]))
            > 0.25 * rate(ssl2_listener_handshakes_total[5m]) + 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a fifth of the handshakes on {{ $labels.address }} fail.

      - alert: Ssl2HandshakesAreSlow
        expr: histogram_quantile(0.9, rate(ssl2_handshake_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the handshakes of {{ $labels.user }} take more than a second.

      - alert: Ssl2ClientsWait
        expr: ssl2_listener_backlog > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Clients wait to be accepted on {{ $labels.address }}.

      - alert: Ssl2WorkersDie
        expr: increase(ssl2_worker_deaths_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker has died, and its connections with it.
