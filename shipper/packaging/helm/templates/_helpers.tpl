{{- define "wal2bq.selectorLabels" -}}
app.kubernetes.io/name: wal2bq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "wal2bq.labels" -}}
{{ include "wal2bq.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "wal2bq.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default .Release.Name | quote }}
{{- end }}
