{{- define "batchscope.metadata" -}}
name: {{ .fullName }}
labels: {{ toJson .labels }}
{{- if eq .kind "Job" }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}

{{- range include "batchscope.components" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "batchscope.metadata" . | nindent 2 }}
  {{- if eq .kind "Job" }}
    helm.sh/hook-weight: "-1"
  {{- end }}
data:
  batchscope.toml: |
    {{- trim .toml | nindent 4 }}
---
apiVersion: {{ if .goesOn }}apps{{ else }}batch{{ end }}/v1
kind: {{ .kind }}
metadata:
  {{- include "batchscope.metadata" . | nindent 2 }}
spec:
  {{- if eq .kind "CronJob" }}
  schedule: {{ quote .values.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        {{- include "batchscope.pod" . | nindent 8 }}
  {{- else }}
  template:
    {{- include "batchscope.pod" . | nindent 4 }}
  {{- end }}
  {{- if .goesOn }}
  selector: {matchLabels: {{ toJson .labels }}}
  {{- end }}
  {{- if eq .kind "Job" }}
  backoffLimit: 2
  {{- else if eq .kind "DaemonSet" }}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  {{- else if eq .kind "Deployment" }}
  replicas: {{ .values.replicas }}
  {{- else if eq .kind "StatefulSet" }}
  # A StatefulSet ends a pod before it starts the successor, so no source is polled twice and no folder is shared.
  replicas: {{ dig "replicas" 1 .values }}
  serviceName: {{ .fullName }}-health
  podManagementPolicy: Parallel
  {{- if .values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .values.persistence.size }}}}
        {{- with .values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  {{- end }}
{{- if gt (int .values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "batchscope.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ toJson .labels }}}
{{- end }}
{{- end }}
