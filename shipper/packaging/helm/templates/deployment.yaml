apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "wal2bq.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # In a rolling update, a standby with the former column rules could acquire the slot after a pod with the new ones.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "wal2bq.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wal2bq.labels" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (toJson .Values.config | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "wal2bq.serviceAccountName" . }}
      automountServiceAccountToken: false
      # Those variables would have the prefix of wal2bq's settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "wal2bq.selectorLabels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wal2bq
          image: "{{ required "image.repository is required: build shipper/packaging/Dockerfile and push the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [run, --config, /etc/wal2bq/wal2bq.json, --metrics, "0.0.0.0:{{ .Values.metrics.port }}", --log-format, json]
          env: {{ toJson .Values.env }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          # /healthz fails for an overdue table. A restart does not fix that, and the pod must still be scraped.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/wal2bq, readOnly: true}
            - {name: spool, mountPath: /tmp}
            {{- if .Values.existingSecret }}
            - {name: secret, mountPath: /var/run/secrets/wal2bq, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: spool, emptyDir: {sizeLimit: {{ .Values.spoolSizeLimit | quote }}}}
        {{- with .Values.existingSecret }}
        - {name: secret, secret: {secretName: {{ quote . }}, defaultMode: 288}} # 0440
        {{- end }}
