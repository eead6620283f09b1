{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ merge (include "wal2bq.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "wal2bq.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
