"""The Helm chart, the Cloud Run job, META.json and the systemd unit, each against its validator or schema."""

import json
import subprocess

import jsonschema_rs
import kubernetes_validate
import pytest
import yaml
from cli.test_monitor import ITEMS, MonitoredService
from harness import ROOT
from harness.shipper import Shipper, get_shipper_path

from .tools import PACKAGING_DIRECTORY, TOOLS_DIRECTORY, run_tool

CHART = PACKAGING_DIRECTORY / "helm"
META = json.loads((ROOT / "META.json").read_text())
MINIMAL_VALUES = {"image": {"repository": "wal2bq"}}
FULL_VALUES = {
    "image": {"repository": "wal2bq", "tag": "1", "pullSecrets": [{"name": "pull"}]},
    "existingSecret": "shop",
    "env": [{"name": "WAL2BQ_VERBOSE", "value": "true"}],
    "envFrom": [{"secretRef": {"name": "shop"}}],
    "serviceAccount": {"googleServiceAccount": "wal2bq@my-project.iam.gserviceaccount.com"},
    "metrics": {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
    "podAnnotations": {"team": "data"},
    "nodeSelector": {"pool": "data"},
    "tolerations": [{"key": "data", "operator": "Exists"}],
}


def render_chart(values):
    """Returns the manifests by kind."""
    output = run_tool("helm", "template", "shop", CHART, "--values", "-", stdin=json.dumps(values))
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(output) if manifest}


@pytest.mark.parametrize("values", [MINIMAL_VALUES, FULL_VALUES], ids=["minimal", "full"])
def test_the_chart_matches_the_kubernetes_schemas(values):
    run_tool("helm", "lint", "--strict", CHART, "--values", "-", stdin=json.dumps(values))
    manifests = render_chart(values)
    assert manifests["Deployment"]["spec"]["replicas"] == 2

    # A custom resource has no schema in Kubernetes.
    assert (manifests.pop("ServiceMonitor", None) is not None) == (values is FULL_VALUES)
    annotations = manifests["ServiceAccount"]["metadata"]["annotations"]
    assert ("iam.gke.io/gcp-service-account" in annotations) == (values is FULL_VALUES)
    for manifest in manifests.values():
        kubernetes_validate.validate(manifest, "1.37", strict=True)

    manifests["Deployment"]["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifests["Deployment"], "1.37", strict=True)


def test_the_chart_has_the_release_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == META["version"]


def test_the_charts_pods_run_as_leader_and_standby(pipeline):
    """Two processes get the container's arguments, except for the ConfigMap's path and a loopback address."""
    pipeline.source.run_script(ITEMS)
    manifests = render_chart(MINIMAL_VALUES | {"config": pipeline.settings | {"spool_mb": 1 << 20}})
    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    config_path = pipeline.directory / "configmap.json"
    config_path.write_text(manifests["ConfigMap"]["data"]["wal2bq.json"])
    replacements = {"/etc/wal2bq/wal2bq.json": str(config_path), "0.0.0.0:9477": "0"}
    assert replacements.keys() <= set(container["args"])
    command, *arguments = (replacements.get(argument, argument) for argument in container["args"])
    assert command == "run"

    leader = MonitoredService(pipeline, *arguments)
    pipeline.await_replicated()
    standby = MonitoredService(pipeline, *arguments)
    pipeline.wait_until(lambda: standby.get("/healthz") == (200, "standby\n"), "the second pod to be a standby")
    for probe in ("startupProbe", "livenessProbe"):
        assert [pod.get(container[probe]["httpGet"]["path"])[0] for pod in (leader, standby)] == [200, 200]


def convert_discovery_schema(schema):
    """Google's discovery format as a JSON schema that rejects unknown members."""
    if "$ref" in schema:
        return {"$ref": f"#/$defs/{schema['$ref']}"}
    converted = {key: schema[key] for key in ("type", "enum") if key in schema and schema[key] != "any"}
    if "properties" in schema:
        properties = {name: convert_discovery_schema(member) for name, member in schema["properties"].items()}
        converted |= {"properties": properties, "additionalProperties": False}
    return converted | {
        key: convert_discovery_schema(schema[key]) for key in ("items", "additionalProperties") if key in schema
    }


def test_the_cloud_run_job_matches_the_api_schema_and_replicates(pipeline):
    job = yaml.safe_load((PACKAGING_DIRECTORY / "cloud-run-job.yaml").read_text())
    api = json.loads((TOOLS_DIRECTORY / "python/googleapiclient/discovery_cache/documents/run.v1.json").read_text())
    definitions = {name: convert_discovery_schema(schema) for name, schema in api["schemas"].items()}
    validator = jsonschema_rs.Draft202012Validator({"$ref": "#/$defs/Job", "$defs": definitions})
    validator.validate(job)
    (container,) = job["spec"]["template"]["spec"]["template"]["spec"]["containers"]

    pipeline.source.run_script(ITEMS)
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    for key in ("source", "project", "location", "dataset", "slot", "endpoint", "grpc_endpoint"):
        variables[f"WAL2BQ_{key.upper()}"] = pipeline.settings[key]
    execution = Shipper(container["args"], pipeline.directory, pipeline.environment | variables)
    assert execution.wait() == 0, execution.describe()
    pipeline.assert_replicated()
    assert pipeline.get_slot_value("plugin") == "pgoutput"

    container["arguments"] = []
    assert not validator.is_valid(job)


def reject_retrieval(uri):
    raise LookupError(f"the schema {uri} is not among the local files")


def test_meta_json_matches_the_pgxn_schema():
    # JSON Schema's regular expressions have no POSIX classes, though PGXN's engine does.
    paths = (TOOLS_DIRECTORY / "pgxn-schemas").glob("*.json")
    schemas = [json.loads(path.read_text().replace("[:digit:]", "0-9")) for path in paths]
    registry = jsonschema_rs.Registry([(schema["$id"], schema) for schema in schemas], retriever=reject_retrieval)
    root = {"$ref": "https://pgxn.org/meta/v1/distribution.schema.json"}
    validator = jsonschema_rs.Draft202012Validator(root, registry=registry, retriever=reject_retrieval)
    validator.validate(META)
    assert not validator.is_valid(META | {"license": "unknown licence"})


def test_systemd_accepts_the_unit(tmp_path):
    subprocess.run([PACKAGING_DIRECTORY / "install-shipper", get_shipper_path(), "", tmp_path], check=True)
    unit = tmp_path / "lib/systemd/system/wal2bq.service"

    def verify_unit():
        """An unknown key is only a warning, so the output matters too."""
        result = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
        return result.returncode, [line for line in result.stderr.splitlines() if "wal2bq" in line]

    assert verify_unit() == (0, [])
    unit.write_text(unit.read_text().replace("RestartSec=", "RestartSeconds="))
    assert verify_unit() != (0, [])
