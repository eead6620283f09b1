apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "wal2bq.labels" . | nindent 4 }}
data:
  wal2bq.json: {{ toJson .Values.config | quote }}
