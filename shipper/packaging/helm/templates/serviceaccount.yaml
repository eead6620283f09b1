{{- if .Values.serviceAccount.create }}
{{- $annotations := deepCopy .Values.serviceAccount.annotations }}
{{- with .Values.serviceAccount.googleServiceAccount }}
{{- $_ := set $annotations "iam.gke.io/gcp-service-account" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "wal2bq.serviceAccountName" . }}
  labels: {{- include "wal2bq.labels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
{{- end }}
