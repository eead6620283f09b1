# Headless, so that each pod is scraped.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "wal2bq.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "wal2bq.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
