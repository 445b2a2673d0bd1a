{{- $labels := include "batchscope.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "batchscope.name" . }}
  labels: {{ merge dict $labels .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{ merge (dict "batchscope/service" "health") $labels | toJson }}
  endpoints: [{port: health, path: /metrics, interval: 30s}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "batchscope.name" . }}
  labels: {{ merge dict $labels .Values.prometheusRule.labels | toJson }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
