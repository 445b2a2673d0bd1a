"""The source of the Grafana dashboards and of Kibana's saved objects."""
