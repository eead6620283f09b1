# This chart has never been deployed. "make test-deployment" renders it and checks it against Kubernetes' schemas.

image:
  # Required. No image is published: build shipper/packaging/Dockerfile and push it.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# One pod holds the replication slot. The others are standbys, and one takes over when the slot is released.
replicaCount: 2

# The keys of wal2bq.json; see docs/configuration.md. They go into a ConfigMap, so put secrets in existingSecret.
config: {}
#  source: {connection: "host=db dbname=shop user=wal2bq", password: {file: /var/run/secrets/wal2bq/password}}
#  tables: ["public.*"]
#  project: my-project
#  location: EU
#  dataset: shop

# The name of a Secret. Its keys are files in /var/run/secrets/wal2bq, which are read again after a failed login.
existingSecret: ""

# As in a container's specification. WAL2BQ_<KEY> overrides config.
env: []
envFrom: []

serviceAccount:
  # The default is the release's name. If create is false, the account must exist.
  name: ""
  create: true
  # Workload Identity Federation for GKE: the IAM service account to act as. Leave it empty if the roles are granted to
  # the Kubernetes service account itself.
  googleServiceAccount: ""
  annotations: {}

metrics:
  port: 9477
  # Needs the Prometheus Operator. The job is named wal2bq, as alerts.yml expects.
  serviceMonitor:
    enabled: false
    labels: {}

# The emptyDir for load files. It must exceed twice the setting spool_mb.
spoolSizeLimit: 4Gi

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
