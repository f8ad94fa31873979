# For `promtool test rules`. Each alert fires for the instances named `bad`, and for none of
# the others, which come close. A value lasts a minute, and time() starts at 0.
rule_files:
  - ../../src/share/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="dtlsvpn", instance="bad"}', values: 0x9}
      - {series: 'up{job="dtlsvpn", instance="brief"}', values: 1x7 0 0}
      - {series: 'up{job="node", instance="other"}', values: 0x9}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="DtlsvpnScrapeFailing", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_up{instance="bad", profile="a"}', values: 1 0x8}
      - {series: 'dtlsvpn_up{instance="brief", profile="a"}', values: 1x7 0 0}
      - {series: 'dtlsvpn_up{instance="bad-vanished", profile="a"}', values: 1 stale}
      - {series: 'dtlsvpn_up{instance="bad-vanished", profile="b"}', values: 1x9}
      - {series: 'dtlsvpn_up{instance="bad-none-left", profile="a"}', values: 1 stale}
      - {series: 'dtlsvpn_up{instance="bad-none-left"}', values: _ 0x8}
      - {series: 'dtlsvpn_up{instance="started"}', values: 0 stale}
      - {series: 'dtlsvpn_up{instance="started", profile="a"}', values: _ 1x8}
      - {series: 'dtlsvpn_up{instance="unreachable", profile="a"}', values: 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="DtlsvpnDown", instance="bad"}', value: 1}
          - {labels: '{alertname="DtlsvpnDown", instance="bad-vanished"}', value: 1}
          - {labels: '{alertname="DtlsvpnDown", instance="bad-none-left"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_start_timestamp_seconds{instance="bad"}', values: 1+60x4}
      - {series: 'dtlsvpn_start_timestamp_seconds{instance="upgraded"}', values: 1 1 120 120 120}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="DtlsvpnRestarting", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_reload_failed{instance="bad"}', values: 1x9}
      - {series: 'dtlsvpn_reload_failed{instance="mended"}', values: 1x6 0x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="DtlsvpnReloadFailed", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_restart_needed{instance="bad"}', values: 1x60}
      - {series: 'dtlsvpn_restart_needed{instance="lately"}', values: 0x29 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="DtlsvpnRestartNeeded", instance="bad"}', value: 1}

  # Days left: 80 and 100 of ten years, 6 and 8 of 30, and half of one.
  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="bad-ca"}', values: -308448000}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="bad-ca"}', values: 6912000}
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="ca"}', values: -306720000}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="ca"}', values: 8640000}
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="bad-crl"}', values: -2073600}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="bad-crl"}', values: 518400}
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="crl"}', values: -1900800}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="crl"}', values: 691200}
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="daily-crl"}', values: -43200}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="daily-crl"}', values: 43200}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="DtlsvpnCertificateExpiring", instance="bad-ca"}', value: 1}
          - {labels: '{alertname="DtlsvpnCertificateExpiring", instance="bad-crl"}', value: 1}

  # Two days of 30 are left, and none.
  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="bad-crl", kind="crl", subject="CN=a"}', values: -2419200}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="bad-crl", kind="crl", subject="CN=a"}', values: 172800}
      - {series: 'dtlsvpn_certificate_start_timestamp_seconds{instance="bad-ca", kind="ca", subject="CN=b"}', values: -315446400}
      - {series: 'dtlsvpn_certificate_expiry_timestamp_seconds{instance="bad-ca", kind="ca", subject="CN=b"}', values: -86400}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="DtlsvpnCertificateExpiring", instance="bad-crl"}', value: 1}
          - {labels: '{alertname="DtlsvpnCertificateExpiring", instance="bad-ca"}', value: 1}
          - {labels: '{alertname="DtlsvpnCertificateAboutToExpire", instance="bad-crl"}', value: 1}
          - {labels: '{alertname="DtlsvpnCertificateAboutToExpire", instance="bad-ca"}', value: 1}
    alert_rule_test:
      - alertname: DtlsvpnCertificateAboutToExpire
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad-crl, kind: crl, subject: CN=a}
            exp_annotations:
              summary: The CRL of CN=a on bad-crl expires in 2d 0h 0m 0s.
              description: &refused After that, connections are refused. See "What expires" in administration.md.
          - exp_labels: {severity: critical, instance: bad-ca, kind: ca, subject: CN=b}
            exp_annotations:
              summary: The CA CN=b on bad-ca has expired.
              description: *refused

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_peer_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1123200}
      - {series: 'dtlsvpn_peer_certificate_expiry_timestamp_seconds{instance="later"}', values: 1296000}
      - {series: 'dtlsvpn_peer_certificate_expiry_timestamp_seconds{instance="over"}', values: -1}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="DtlsvpnPeerCertificateExpiring", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_peer_expiry_timestamp_seconds{instance="bad"}', values: 518400}
      - {series: 'dtlsvpn_peer_expiry_timestamp_seconds{instance="later"}', values: 691200}
      - {series: 'dtlsvpn_peer_expiry_timestamp_seconds{instance="over"}', values: -1}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="DtlsvpnAccessExpiring", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_peers{instance="bad", state="up"}', values: 6 0x19}
      - {series: 'dtlsvpn_peers{instance="restarted", state="up"}', values: 6x3 0 0}
      - {series: 'dtlsvpn_peers{instance="few", state="up"}', values: 2 0x19}
      - {series: 'dtlsvpn_peers{instance="one-left", state="up"}', values: 6 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="DtlsvpnAllClientsLost", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_failed_handshakes_total{instance="bad"}', values: 0+2x25}
      - {series: 'dtlsvpn_failed_handshakes_total{instance="once"}', values: 0x9 50x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="DtlsvpnHandshakesFailing", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_drops_total{instance="bad", reason="handshake_limit"}', values: 0+600x15}
      - {series: 'dtlsvpn_drops_total{instance="scanned", reason="tcp_limit"}', values: 0+6x15}
      - {series: 'dtlsvpn_drops_total{instance="lossy", reason="duplicate"}', values: 0+600x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="DtlsvpnHandshakeFlood", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_info{instance="bad", role="client", profile="a"}', values: 1x9}
      - {series: 'dtlsvpn_peer_up{instance="bad", profile="a"}', values: 0x9}
      - {series: 'dtlsvpn_info{instance="both", role="client", profile="a"}', values: 1x9}
      - {series: 'dtlsvpn_peer_up{instance="both", profile="a"}', values: 1x9}
      - {series: 'dtlsvpn_info{instance="both", role="server", profile="b"}', values: 1x9}
      - {series: 'dtlsvpn_peer_up{instance="both", profile="b"}', values: 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="DtlsvpnTunnelDown", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_link_paths{instance="bad", state="active"}', values: 0x15}
      - {series: 'dtlsvpn_link_paths{instance="bad", state="standby"}', values: 0x15}
      - {series: 'dtlsvpn_peer_up{instance="bad"}', values: 1x15}
      - {series: 'dtlsvpn_link_paths{instance="standby", state="active"}', values: 0x15}
      - {series: 'dtlsvpn_link_paths{instance="standby", state="standby"}', values: 1x15}
      - {series: 'dtlsvpn_peer_up{instance="standby"}', values: 1x15}
      - {series: 'dtlsvpn_link_paths{instance="no-server", state="active"}', values: 0x15}
      - {series: 'dtlsvpn_link_paths{instance="no-server", state="standby"}', values: 0x15}
      - {series: 'dtlsvpn_peer_up{instance="no-server"}', values: 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="DtlsvpnLinkDown", instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'dtlsvpn_quota_limit_bytes{instance="bad"}', values: 100}
      - {series: 'dtlsvpn_quota_used_bytes{instance="bad"}', values: 80}
      - {series: 'dtlsvpn_quota_limit_bytes{instance="below"}', values: 100}
      - {series: 'dtlsvpn_quota_used_bytes{instance="below"}', values: 79}
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="DtlsvpnQuotaNearlySpent", instance="bad"}', value: 1}
