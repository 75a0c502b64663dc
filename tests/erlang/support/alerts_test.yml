# For `promtool test rules`: each example alert is silent at first, and fires once its trouble has begun.
rule_files: [../../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ssl2_certificate_expiry_timestamp_seconds{name="soon"}', values: '605400x40'}
      - {series: 'ssl2_certificate_expiry_timestamp_seconds{name="over"}', values: '9000000x9 600x30'}
      - {series: 'ssl2_listener_handshakes_total{address="a"}', values: '0+600x40'}
      - {series: 'ssl2_listener_handshake_failures_total{address="a",cause="unknown_ca"}', values: '0+300x40'}
      - {series: 'ssl2_listener_handshakes_total{address="probed"}', values: '0x40'}
      - {series: 'ssl2_listener_handshake_failures_total{address="probed",cause="closed"}', values: '0+300x40'}
      - {series: 'ssl2_handshake_duration_seconds_bucket{le="1"}', values: '0+5x40'}
      - {series: 'ssl2_handshake_duration_seconds_bucket{le="2.5"}', values: '0+10x40'}
      - {series: 'ssl2_handshake_duration_seconds_bucket{le="+Inf"}', values: '0+10x40'}
      - {series: 'ssl2_listener_backlog{address="a"}', values: '0x9 50x30'}
      - {series: 'ssl2_worker_deaths_total', values: '0x24 1x15'}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: count by (alertname, name, address) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="Ssl2CertificateExpiresSoon",name="soon"}', value: 1}
          - {labels: '{alertname="Ssl2CertificateExpired",name="over"}', value: 1}
          - {labels: '{alertname="Ssl2HandshakesFail",address="a"}', value: 1}
          - {labels: '{alertname="Ssl2HandshakesAreSlow"}', value: 1}
          - {labels: '{alertname="Ssl2ClientsWait",address="a"}', value: 1}
          - {labels: '{alertname="Ssl2WorkersDie"}', value: 1}
