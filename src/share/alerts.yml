# Prometheus's alert rules for dtlsvpn, at either end. The job must be named dtlsvpn.
groups:
  - name: dtlsvpn-daemon
    rules:
      - alert: DtlsvpnScrapeFailing
        expr: up{job="dtlsvpn"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The metrics of dtlsvpn on {{ $labels.instance }} cannot be read.'
          description: 'Check the host, and `systemctl status dtlsvpn-metrics.socket` there.'

      # The second part is for a daemon that no enabled unit runs, and that has left others behind.
      - alert: DtlsvpnDown
        expr: |
          dtlsvpn_up == 0
          or
          (max_over_time(dtlsvpn_up{profile!=""}[1h]) unless dtlsvpn_up)
            and on (job, instance) dtlsvpn_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'dtlsvpnd{{ with $labels.profile }}@{{ . }}{{ end }} on {{ $labels.instance }} is down.'
          description: 'It has stopped, or does not answer. See `journalctl -u "dtlsvpnd@*"`.'

      - alert: DtlsvpnRestarting
        expr: changes(dtlsvpn_start_timestamp_seconds[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: 'dtlsvpnd@{{ $labels.profile }} on {{ $labels.instance }} keeps restarting.'
          description: 'It has started {{ $value }} times in 30 minutes. Its log says why.'

      - alert: DtlsvpnReloadFailed
        expr: dtlsvpn_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'dtlsvpnd@{{ $labels.profile }} on {{ $labels.instance }} could not reload.'
          description: 'Its next start may fail too. `dtlsvpn reload` names the mistake.'

      - alert: DtlsvpnRestartNeeded
        expr: dtlsvpn_restart_needed == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'dtlsvpnd@{{ $labels.profile }} on {{ $labels.instance }} needs a restart.'
          description: 'A changed setting is not yet in force. `dtlsvpn reload` names it.'

  - name: dtlsvpn-expiry
    rules:
      # Both go by the share of its life that is left, since a CRL may last a day and a CA ten years.
      - alert: DtlsvpnCertificateExpiring
        expr: |
          dtlsvpn_certificate_expiry_timestamp_seconds - time() < clamp_max(
            (dtlsvpn_certificate_expiry_timestamp_seconds - dtlsvpn_certificate_start_timestamp_seconds) / 4,
            90 * 86400)
        labels: {severity: warning}
        annotations: &certificate
          summary: >-
            The {{ if eq $labels.kind "crl" }}CRL of{{ else if eq $labels.kind "ca" }}CA{{ else }}certificate{{ end }}
            {{ $labels.subject }} on {{ $labels.instance }}
            {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}.
          description: 'After that, connections are refused. See "What expires" in administration.md.'

      - alert: DtlsvpnCertificateAboutToExpire
        expr: |
          dtlsvpn_certificate_expiry_timestamp_seconds - time() < clamp_max(
            (dtlsvpn_certificate_expiry_timestamp_seconds - dtlsvpn_certificate_start_timestamp_seconds) / 10,
            7 * 86400)
        labels: {severity: critical}
        annotations: *certificate

      - alert: DtlsvpnPeerCertificateExpiring
        expr: dtlsvpn_peer_certificate_expiry_timestamp_seconds - time() < 14 * 86400 > 0
        labels: {severity: warning}
        annotations:
          summary: 'The certificate of {{ $labels.peer }} expires in {{ $value | humanizeDuration }}.'
          description: 'After that it cannot connect to {{ $labels.instance }}. Renew it on the device.'

      - alert: DtlsvpnAccessExpiring
        expr: dtlsvpn_peer_expiry_timestamp_seconds - time() < 7 * 86400 > 0
        labels: {severity: info}
        annotations:
          summary: 'The access of {{ $labels.peer }} ends in {{ $value | humanizeDuration }}.'
          description: 'To extend it, change `expires` in its file on {{ $labels.instance }}.'

  - name: dtlsvpn-server
    rules:
      - alert: DtlsvpnAllClientsLost
        expr: dtlsvpn_peers{state="up"} == 0 and max_over_time(dtlsvpn_peers{state="up"}[15m]) >= 5
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'The server on {{ $labels.instance }} has lost all its clients at once.'
          description: 'Its link or its firewall may have failed. Run `dtlsvpn doctor` there.'

      - alert: DtlsvpnHandshakesFailing
        expr: increase(dtlsvpn_failed_handshakes_total[10m]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'The server on {{ $labels.instance }} keeps refusing handshakes.'
          description: 'A revoked or misconfigured device may be calling. The log says who, and why.'

      - alert: DtlsvpnHandshakeFlood
        expr: sum without (reason) (rate(dtlsvpn_drops_total{reason=~"handshake_limit|tcp_limit"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The server on {{ $labels.instance }} has no room for all who call.'
          description: 'Clients may be slow to connect. See "Floods" in security.md.'

  - name: dtlsvpn-client
    rules:
      - alert: DtlsvpnTunnelDown
        expr: dtlsvpn_peer_up == 0 and on (job, instance, profile) dtlsvpn_info{role="client"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The tunnel {{ $labels.profile }} on {{ $labels.instance }} is down.'
          description: '`dtlsvpn status` and `dtlsvpn doctor` say why.'

      - alert: DtlsvpnLinkDown
        expr: |
          sum without (state) (dtlsvpn_link_paths{state=~"active|standby"}) == 0
            and on (job, instance, profile) dtlsvpn_peer_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'The link {{ $labels.link }} on {{ $labels.instance }} does not reach the server.'
          description: 'The tunnel goes on over the other links.'

      - alert: DtlsvpnQuotaNearlySpent
        expr: dtlsvpn_quota_used_bytes / dtlsvpn_quota_limit_bytes >= 0.8
        labels: {severity: warning}
        annotations:
          summary: >-
            The link {{ $labels.link }} on {{ $labels.instance }} has used
            {{ $value | humanizePercentage }} of its quota.
          description: 'When it is spent, the link carries nothing until the next period.'
