{{/* Helm never upgrades what is in a chart's crds/ directory, so these are templates. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false")) }}
{{ merge ($.Files.Get $path | fromYaml) $kept | toYaml }}
{{- end }}
{{- end }}
