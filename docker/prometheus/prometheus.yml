global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nearfar
    static_configs:
      # The last two run only under the `replicas` profile. A target that has never been up raises no alert.
      - targets: ["nearfar:8000", "nearfar-2:8000", "nearfar-3:8000"]
