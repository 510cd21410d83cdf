{{- define "py-scheduler.name" -}}
{{ default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for the suffixes that the objects add. */}}
{{- define "py-scheduler.fullname" -}}
{{- $name := include "py-scheduler.name" . -}}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{ default $usual .Values.fullnameOverride | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "py-scheduler.selector" -}}
app.kubernetes.io/name: {{ include "py-scheduler.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, a suffix for the name, further labels, and whether the object has a namespace. */}}
{{- define "py-scheduler.metadata" -}}
{{- $ := index . 0 -}}
name: {{ include "py-scheduler.fullname" $ }}{{ index . 1 }}
{{- if index . 3 }}
namespace: {{ $.Release.Namespace | quote }}
{{- end }}
labels:
  {{- merge (include "py-scheduler.selector" $ | fromYaml) (index . 2) | toYaml | nindent 2 }}
{{- end }}

{{- define "py-scheduler.subject" -}}
{kind: ServiceAccount, name: {{ include "py-scheduler.fullname" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{- define "py-scheduler.lease" -}}
{{ dig "leaderElection" "resourceName" "py-scheduler" (default dict .Values.config) }}
{{- end }}

{{- define "py-scheduler.config" -}}
{{- $election := dict "leaderElect" true "resourceName" (include "py-scheduler.lease" .) "resourceNamespace" .Release.Namespace -}}
{{- $fixed := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "leaderElection" $election -}}
{{ mergeOverwrite (deepCopy (default dict .Values.config)) $fixed | toYaml }}
{{- end }}
