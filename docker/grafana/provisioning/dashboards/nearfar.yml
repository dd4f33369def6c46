apiVersion: 1
providers:
  - name: nearfar
    type: file
    options:
      path: /etc/grafana/dashboards
