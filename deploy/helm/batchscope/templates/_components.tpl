{{- define "batchscope.name" -}}
{{ .Release.Name }}{{ if not (contains "batchscope" .Release.Name) }}-batchscope{{ end }}
{{- end }}

{{- define "batchscope.labels" -}}
app.kubernetes.io/name: batchscope
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
What each component is. `uses` matches the shared secrets that it is given, and `presets` are settings that values
can override. `port` names the port that its Service leads to.
*/}}
{{- define "batchscope.catalogue" -}}
{{- $kafka := "kafka|schema_registry" }}
- name: setup
  kind: Job
  args: [setup]
  uses: {{ $kafka }}|elasticsearch
  values: {{ toJson .Values.setup }}
- name: processor
  kind: StatefulSet
  args: [process]
  uses: {{ $kafka }}
  values: {{ toJson .Values.processor }}
{{- range $server, $consumer := .Values.consumers }}
- name: {{ $server }}
  kind: Deployment
  args: [consume, {{ $server }}]
  uses: {{ $kafka }}|{{ $server }}
  needs: {{ $server }}
  values: {{ toJson $consumer }}
{{- end }}
- name: api
  kind: Deployment
  args: [serve]
  uses: elasticsearch|serve
  needs: elasticsearch
  port: http
  presets: {serve_bind: 0.0.0.0, serve_port: 8470}
  values: {{ toJson .Values.api }}
- name: alerts
  kind: StatefulSet
  args: [alerts, --send]
  uses: elasticsearch|alert_
  needs: elasticsearch
  values: {{ toJson .Values.alerts }}
{{- range .Values.condor.pools }}
- name: condor-{{ .name }}
  kind: StatefulSet
  args: [produce, condor, --pool, {{ quote .collector }}, --cluster, {{ dig "settings" "cluster" .name . | quote }}]
  uses: {{ $kafka }}
  values: {{ mergeOverwrite (omit $.Values.condor "pools" | deepCopy) . | toJson }}
{{- end }}
- name: slurm-listener
  kind: StatefulSet
  args: [produce, slurm]
  uses: {{ $kafka }}|slurm_listen
  port: slurm
  presets: {slurm_listen: "0.0.0.0:8086"}
  values: {{ toJson .Values.slurmListener }}
- name: slurm-profiles
  kind: StatefulSet
  args: [produce, slurm, /input, --watch]
  uses: {{ $kafka }}
  values: {{ toJson .Values.slurmProfiles }}
- name: slurm-jobs
  kind: StatefulSet
  args: [produce, slurm, --jobs]
  uses: {{ $kafka }}
  values: {{ toJson .Values.slurmJobs }}
- name: gpu-import
  kind: CronJob
  args: [produce, rocm{{ range .Values.gpuImport.folders }}, {{ printf "/input/%s" . | quote }}{{ end }}]
  uses: {{ $kafka }}
  values: {{ toJson .Values.gpuImport }}
- name: host-agent
  kind: DaemonSet
  args: [produce, host]
  uses: {{ $kafka }}
  hostPaths: {{ dict "proc" "/proc" "sys" "/sys" "system-disk" .Values.hostAgent.systemDisk "data-disk" .Values.hostAgent.dataDisk | toJson }}
  presets:
    host_proc: /host/proc
    host_sys: /host/sys
    host_system_disk: /host/system-disk
    {{- if .Values.hostAgent.dataDisk }}
    host_data_disk: /host/data-disk
    {{- end }}
  values: {{ toJson .Values.hostAgent }}
{{- end }}

{{/* The enabled components as a JSON list, each completed with all that the other templates need. */}}
{{- define "batchscope.components" -}}
{{- $enabled := dict }}
{{- range $c := include "batchscope.catalogue" . | fromYamlArray }}
{{- if $c.values.enabled }}
  {{- if hasKey $enabled $c.name }}
    {{- fail (printf "condor.pools: two pools are named %s. Rename one." $c.values.name) }}
  {{- end }}
  {{- $_ := set $enabled $c.name $c }}
  {{- $_ := set $c "fullName" (printf "%s-%s" (include "batchscope.name" $) $c.name) }}
  {{- if gt (len $c.fullName) 52 }}
    {{- fail (printf "%s: the name is over 52 characters. Shorten the release's name or the pool's." $c.fullName) }}
  {{- end }}
  {{- $_ := set $c "labels" (set (include "batchscope.labels" $ | fromYaml) "app.kubernetes.io/component" $c.name) }}
  {{- $_ := set $c "goesOn" (not (has $c.kind (list "Job" "CronJob"))) }}
  {{- $_ := set $c "image" (mergeOverwrite (deepCopy $.Values.image) ($c.values.image | default dict)) }}
  {{- $_ := set $c.image "tag" ($c.image.tag | default $.Chart.AppVersion) }}
  {{- range $key, $shared := $.Values.pods }}
    {{- if not (hasKey $c.values $key) }}{{ $_ := set $c.values $key $shared }}{{ end }}
  {{- end }}

  {{- $secrets := dict }}
  {{- range $name, $secret := $.Values.secrets }}
    {{- if regexMatch (printf "^(%s)" $c.uses) $name }}{{ $_ := set $secrets $name $secret }}{{ end }}
  {{- end }}
  {{- range $name, $secret := $c.values.secrets }}{{ $_ := set $secrets $name $secret }}{{ end }}

  {{- $settings := dict "data" "/data" }}
  {{- $health := ternary (dict "health_bind" "0.0.0.0" "health_port" 8471) dict $c.goesOn }}
  {{- range $layer := list $health $c.presets $.Values.settings $c.values.settings }}
    {{- range $name, $value := $layer }}
      {{- $_ := set $settings $name $value }}
      {{- if or (kindIs "invalid" $value) (hasKey $secrets $name) }}{{ $_ := unset $settings $name }}{{ end }}
    {{- end }}
  {{- end }}
  {{- range $name, $value := $settings }}
    {{- if or (regexMatch "(_password|_api_key|_token|^serve_keys|^server_key|^alert_webhook)$" $name) (regexMatch "://[^/]*:[^/]*@" (toString $value)) }}
      {{- fail (printf "settings.%s: a ConfigMap would show this credential. Put it in a Secret, and name that in secrets.%s." $name $name) }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $c.values "claim" "folders" }}
    {{- if not $value }}{{ fail (printf "%s: its %s is empty. Set it, or disable that component." $c.name $key) }}{{ end }}
  {{- end }}
  {{- if and (eq $c.name "setup") (not $.Values.consumers.elasticsearch.enabled) }}
    {{- $_ := unset $settings "elasticsearch" }}{{ $_ := unset $secrets "elasticsearch" }}
  {{- end }}
  {{- $server := $c.needs | default "kafka" }}
  {{- if not (or (get $settings $server) (get $secrets $server)) }}
    {{- fail (printf "settings.%s: the component %s needs it. Set it, or disable that component." $server $c.name) }}
  {{- end }}

  {{- if eq $c.name "api" }}
    {{- $_ := set $c "portNumber" $settings.serve_port }}
    {{- if not (or $secrets.serve_keys $settings.serve_proxies $settings.serve_anonymous) }}
      {{- if or $c.values.ingress.enabled (ne $c.values.service.type "ClusterIP") }}
        {{- fail "api: anyone could read every job. Set secrets.serve_keys, settings.serve_proxies or settings.serve_anonymous." }}
      {{- end }}
      {{- $_ := set $settings "serve_bind" "127.0.0.1" }}{{ $_ := unset $c "port" }}
    {{- end }}
  {{- else if eq $c.name "slurm-listener" }}
    {{- $_ := set $c "portNumber" (splitList ":" $settings.slurm_listen | last | int) }}
  {{- end }}

  {{- $_ := set $c "secrets" $secrets }}
  {{- $_ := set $c "healthPort" $settings.health_port }}
  {{- /* Helm reads every number as a float. */}}
  {{- $_ := set $c "toml" (regexReplaceAll `(?m)( = -?\d+)\.0$` (toToml $settings) "${1}") }}
{{- end }}
{{- end }}
{{- $list := list }}
{{- range $c := $enabled }}{{ $list = append $list $c }}{{ end }}
{{- toJson $list }}
{{- end }}
