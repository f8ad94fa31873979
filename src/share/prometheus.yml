# A whole configuration for a Prometheus on the same host as dtlsvpn. See monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dtlsvpn
    static_configs:
      - targets: ['127.0.0.1:9433']

# To have the alerts sent on by an Alertmanager:
#alerting:
#  alertmanagers:
#    - static_configs:
#        - targets: ['127.0.0.1:9093']
