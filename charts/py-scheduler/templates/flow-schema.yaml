{{- if .Values.flowSchema.enabled }}
{{- $spec := (.Files.Get "files/manifests/flow-schema.yaml" | fromYaml).spec }}
{{- $rule := first $spec.rules }}
{{- $_ := set (first $rule.subjects) "serviceAccount" (dict "name" (include "py-scheduler.fullname" .) "namespace" .Release.Namespace) }}
{{- $_ := set (first $rule.resourceRules) "namespaces" (list .Release.Namespace) -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "py-scheduler.metadata" (list . "-lease" dict false) | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
