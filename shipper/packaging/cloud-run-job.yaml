# A Cloud Run job for "wal2bq run --once". It has never been deployed: "make test-deployment" checks it against the API's
# schema, and runs its arguments and variables locally. Replace the example values, then:
#   gcloud run jobs replace cloud-run-job.yaml --region europe-west1
# The slot retains WAL between executions, so schedule them often enough for max_slot_wal_keep_size.
apiVersion: run.googleapis.com/v1
kind: Job
metadata:
  name: wal2bq
spec:
  template:
    metadata:
      annotations:
        # Direct VPC egress, for a server with a private address.
        run.googleapis.com/network-interfaces: '[{"network": "default", "subnetwork": "default"}]'
        run.googleapis.com/vpc-access-egress: private-ranges-only
    spec:
      taskCount: 1
      template:
        spec:
          serviceAccountName: wal2bq@my-project.iam.gserviceaccount.com
          # Cloud Run would also retry after the exit codes 64 and 78. The next execution resumes from the checkpoint.
          maxRetries: 0
          timeoutSeconds: "21600"
          containers:
            - image: IMAGE # built from shipper/packaging/Dockerfile
              args: [run, --once]
              env:
                - name: WAL2BQ_SOURCE
                  valueFrom:
                    secretKeyRef: {name: wal2bq-source, key: latest}
                - {name: WAL2BQ_DECODER, value: pgoutput}
                - {name: WAL2BQ_TABLES, value: "public.*"}
                - {name: WAL2BQ_PROJECT, value: my-project}
                - {name: WAL2BQ_LOCATION, value: EU}
                - {name: WAL2BQ_DATASET, value: shop}
                - {name: WAL2BQ_LOG_FORMAT, value: json}
                # /tmp is in memory, and holds up to twice this size.
                - {name: WAL2BQ_SPOOL_MB, value: "256"}
              resources:
                limits: {cpu: "2", memory: 2Gi}
