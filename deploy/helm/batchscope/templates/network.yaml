{{- range $c := include "batchscope.components" . | fromJsonArray }}
{{- if .goesOn }}
---
# One for each component, since Prometheus names a job after its Service.
apiVersion: v1
kind: Service
metadata:
  name: {{ .fullName }}-health
  labels: {{ merge (dict "batchscope/service" "health") .labels | toJson }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson .labels }}
  ports: [{name: health, port: {{ .healthPort }}, targetPort: health}]
{{- end }}

{{- if .port }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .fullName }}
  labels: {{ toJson .labels }}
  annotations: {{ toJson .values.service.annotations }}
spec:
  {{- with .values.service }}
  type: {{ .type }}
  {{- if eq .type "LoadBalancer" }}
  # Keeps the client's address, which network policies and serve_proxies go by.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{ toJson $c.labels }}
  ports:
    - name: {{ $c.port }}
      port: {{ .port }}
      targetPort: {{ $c.port }}
      {{- with .nodePort }}
      nodePort: {{ . }}
      {{- end }}
  {{- end }}
{{- end }}

{{- if dig "ingress" "enabled" false .values }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .fullName }}
  labels: {{ toJson .labels }}
  annotations: {{ toJson .values.ingress.annotations }}
spec:
  {{- with .values.ingress }}
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ required "api.ingress.host: it is empty. Give the name that users will open." .host | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $c.fullName }}, port: {name: http}}}}
  {{- end }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "batchscope.name" . }}
  labels: {{- include "batchscope.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "batchscope.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with .Values.networkPolicy }}
    {{- range $port, $peers := dict "http" .apiFrom "slurm" .slurmFrom "health" .healthFrom }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- if $peers }}
    - {ports: [{port: {{ $port }}}], from: {{ toJson $peers }}}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
