{{- /* The arguments, probes and mounts are those of manifests/. */}}
{{- $pod := (.Files.Get "files/manifests/deployment.yaml" | fromYaml).spec.template.spec }}
{{- $selector := include "py-scheduler.selector" . | fromYaml }}
{{- $container := first $pod.containers }}
{{- $_ := set $container "image" (printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag)) }}
{{- $_ := set $container "imagePullPolicy" .Values.image.pullPolicy }}
{{- $_ := set $container "args" (concat $container.args (default list .Values.extraArgs)) }}
{{- $_ := set $container "resources" .Values.resources }}
{{- $_ := set $container "securityContext" .Values.securityContext }}
{{- $apart := first $pod.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution }}
{{- $_ := set $apart.podAffinityTerm.labelSelector "matchLabels" $selector -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "py-scheduler.metadata" (list . "" dict true) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector (default dict .Values.podLabels) | toJson }}
      annotations: {{ merge (dict "checksum/config" (include "py-scheduler.config" . | sha256sum)) (default dict .Values.podAnnotations) | toJson }}
    spec:
      serviceAccountName: {{ include "py-scheduler.fullname" . }}
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      affinity: {{ default $pod.affinity .Values.affinity | toJson }}
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        {{- toYaml (list $container) | nindent 8 }}
      volumes:
        - name: config
          configMap: {name: {{ include "py-scheduler.fullname" . }}-config}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "py-scheduler.metadata" (list . "-config" dict true) | nindent 2 }}
data:
  config.yaml: |
    {{- include "py-scheduler.config" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "py-scheduler.metadata" (list . "" dict true) | nindent 2 }}
spec:
  {{- set (.Files.Get "files/manifests/disruption-budget.yaml" | fromYaml).spec "selector" (dict "matchLabels" $selector) | toYaml | nindent 2 }}
{{- if hasPrefix "system-" (default "" .Values.priorityClassName) }}
{{- $quota := (.Files.Get "files/manifests/quota.yaml" | fromYaml).spec }}
{{- $_ := set (first $quota.scopeSelector.matchExpressions) "values" (list .Values.priorityClassName) }}
{{- /* kube-system needs none, and one there would also cap the cluster's own critical pods. */}}
{{- if ne .Release.Namespace "kube-system" }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "py-scheduler.metadata" (list . "" dict true) | nindent 2 }}
spec:
  {{- toYaml $quota | nindent 2 }}
{{- end }}
{{- end }}
