apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "py-scheduler.metadata" (list . "" dict true) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- /* The roles and bindings are those of manifests/, under this release's names. */}}
{{- range $file := list "rbac.yaml" "user-roles.yaml" }}
{{- range $.Files.Get (printf "files/manifests/%s" $file) | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if ne $object.kind "ServiceAccount" }}
{{- $suffix := trimPrefix "py-scheduler" $object.metadata.name }}
---
apiVersion: {{ $object.apiVersion }}
kind: {{ $object.kind }}
metadata:
  {{- include "py-scheduler.metadata" (list $ $suffix $object.metadata.labels (hasKey $object.metadata "namespace")) | nindent 2 }}
{{- if $object.rules }}
{{- range $object.rules }}
{{- if and .resourceNames (has "leases" .resources) }}
{{- $_ := set . "resourceNames" (list (include "py-scheduler.lease" $)) }}
{{- end }}
{{- end }}
rules:
  {{- toYaml $object.rules | nindent 2 }}
{{- else }}
roleRef: {{ set $object.roleRef "name" (print (include "py-scheduler.fullname" $) $suffix) | toJson }}
subjects:
  {{- range $object.subjects }}
  - {{ ternary (include "py-scheduler.subject" $) (toJson .) (eq .kind "ServiceAccount") }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
