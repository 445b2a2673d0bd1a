{{- define "batchscope.container" -}}
image: {{ printf "%s:%s" .image.repository .image.tag | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- if .values.readAllUsers }}
    add: [DAC_READ_SEARCH{{ if .hostPaths }}, SYS_PTRACE{{ end }}]
    {{- end }}
  {{- if and .values.readAllUsers .hostPaths }}
  # The runtime's own profile hides the details of processes outside the container.
  appArmorProfile: {type: Unconfined}
  {{- end }}
{{- end }}

{{/* The pod of a component. */}}
{{- define "batchscope.pod" -}}
metadata:
  labels: {{ toJson .labels }}
  annotations: {{ merge (dict "checksum/settings" (sha256sum .toml)) (.values.annotations | default dict) | toJson }}
spec:
  automountServiceAccountToken: false
  # A Service named batchscope-* would give variables that are refused as unknown settings.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  {{- if not .goesOn }}
  restartPolicy: Never
  {{- end }}
  {{- if .hostPaths }}
  hostPID: true
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  {{- if and (.values.nvidia).enabled .values.nvidia.runtimeClassName }}
  runtimeClassName: {{ quote .values.nvidia.runtimeClassName }}
  {{- end }}
  {{- with .image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick .values "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if .values.replicas }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {{ toJson .labels }}}
  {{- end }}
  securityContext:
    runAsNonRoot: {{ not .values.readAllUsers }}
    runAsUser: {{ if .values.readAllUsers }}0{{ else }}10001{{ end }}
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- if .values.token }}
  # HTCondor ignores a token that is not private to its reader, and a Secret's files belong to root.
  initContainers:
    - name: token
      {{- include "batchscope.container" . | nindent 6 }}
      command: [install, -D, -m, "600", /etc/batchscope/token/token, /run/condor/tokens/token]
      volumeMounts:
        - {name: token, mountPath: /etc/batchscope/token, readOnly: true}
        - {name: private-token, mountPath: /run/condor}
  {{- end }}
  containers:
    - name: batchscope
      {{- include "batchscope.container" . | nindent 6 }}
      args: {{ toJson .args }}
      env:
        - {name: BATCHSCOPE_CONFIG, value: /etc/batchscope/settings/batchscope.toml}
        {{- range $name, $_ := .secrets }}
        {{- $isPath := has $name (list "kafka_ca" "kafka_certificate" "kafka_key" "elasticsearch_ca" "schema_registry_ca") }}
        - {name: BATCHSCOPE_{{ upper $name }}{{ if not $isPath }}_FILE{{ end }}, value: /etc/batchscope/secrets/{{ $name }}}
        {{- end }}
        {{- if .values.collector }}
        - {name: CONDOR_CONFIG, value: ONLY_ENV}
        {{- end }}
        {{- if .values.token }}
        - {name: _CONDOR_SEC_TOKEN_DIRECTORY, value: /run/condor/tokens}
        - {name: _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS, value: IDTOKENS}
        {{- end }}
        {{- if (.values.nvidia).enabled }}
        - {name: NVIDIA_VISIBLE_DEVICES, value: all}
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
        {{- end }}
        {{- range .values.env }}
        - {{ toJson . }}
        {{- end }}
      {{- if .goesOn }}
      ports:
        - {name: health, containerPort: {{ .healthPort }}}
        {{- if .port }}
        - {name: {{ .port }}, containerPort: {{ .portNumber }}}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: health}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /healthz, port: health}
        periodSeconds: 20
        timeoutSeconds: 10
      readinessProbe:
        {{- if eq .name "slurm-listener" }}
        # It must stay in its Service while Kafka is down: it spools, and Slurm never sends twice.
        httpGet: {path: /ping, port: slurm}
        {{- else }}
        httpGet: {path: /readyz, port: health}
        {{- end }}
        timeoutSeconds: 5
      {{- end }}
      volumeMounts:
        - {name: settings, mountPath: /etc/batchscope/settings, readOnly: true}
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        {{- if .secrets }}
        - {name: secrets, mountPath: /etc/batchscope/secrets, readOnly: true}
        {{- end }}
        {{- if .values.token }}
        - {name: private-token, mountPath: /run/condor, readOnly: true}
        {{- end }}
        {{- if .values.claim }}
        - {name: input, mountPath: /input, readOnly: true}
        {{- end }}
        {{- range $name, $path := .hostPaths }}
        {{- if $path }}
        - {name: {{ $name }}, mountPath: /host/{{ $name }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- range .values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: settings, configMap: {name: {{ .fullName }}}}
    - {name: tmp, emptyDir: {}}
    {{- if not (dig "persistence" "enabled" false .values) }}
    - {name: data, emptyDir: {}}
    {{- end }}
    {{- with .secrets }}
    - name: secrets
      projected:
        defaultMode: 0440
        sources:
          {{- range $name, $secret := . }}
          - secret: {name: {{ quote $secret.name }}, items: [{key: {{ quote $secret.key }}, path: {{ $name }}}]}
          {{- end }}
    {{- end }}
    {{- with .values.token }}
    - name: token
      projected:
        defaultMode: 0440
        sources:
          - secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: token}]}
    - {name: private-token, emptyDir: {medium: Memory}}
    {{- end }}
    {{- with .values.claim }}
    # Read-only here too, or fsGroup would change the group of the users' files.
    - {name: input, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
    {{- end }}
    {{- range $name, $path := .hostPaths }}
    {{- if $path }}
    - {name: {{ $name }}, hostPath: {path: {{ quote $path }}, type: Directory}}
    {{- end }}
    {{- end }}
    {{- range .values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
