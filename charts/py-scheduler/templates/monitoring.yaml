{{- $service := .Files.Get "files/manifests/service.yaml" | fromYaml }}
{{- $selector := include "py-scheduler.selector" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "py-scheduler.metadata" (list . "-metrics" dict true) | nindent 2 }}
  {{- if not .Values.serviceMonitor.enabled }}
  annotations: {{ toJson $service.metadata.annotations }}
  {{- end }}
spec:
  {{- set $service.spec "selector" $selector | toYaml | nindent 2 }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "py-scheduler.metadata" (list . "" .Values.serviceMonitor.labels true) | nindent 2 }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "py-scheduler.metadata" (list . "" .Values.prometheusRule.labels true) | nindent 2 }}
spec:
  {{- $lease := printf "name=%q" (include "py-scheduler.lease" .) }}
  {{- .Files.Get "files/manifests/monitoring/alerts.yaml" | replace "name=\"py-scheduler\"" $lease | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "py-scheduler.metadata" (list . "-dashboard" .Values.dashboard.labels true) | nindent 2 }}
data:
  py-scheduler.json: {{ .Files.Get "files/manifests/monitoring/dashboard.json" | toJson }}
{{- end }}
