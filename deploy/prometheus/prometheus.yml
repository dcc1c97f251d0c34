global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# One process is one target. Compose's DNS gives an address for each container of a service.
scrape_configs:
  - job_name: pombo-api
    authorization: {credentials_file: /run/secrets/metrics_token}
    dns_sd_configs: [{names: [api], type: A, port: 9464}]
  - job_name: pombo-gateway
    authorization: {credentials_file: /run/secrets/metrics_token}
    dns_sd_configs: [{names: [gateway], type: A, port: 9464}]
  - job_name: pombo-processors
    authorization: {credentials_file: /run/secrets/metrics_token}
    dns_sd_configs: [{names: [processors], type: A, port: 9464}]
