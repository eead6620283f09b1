"""The README's quick start, verbatim and as an unprivileged user, after each kind of installation into the system."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT
from harness.polling import wait_until
from harness.processes import build_pdeathsig_prefix
from harness.shipper import build_isolated_environment

pytestmark = [
    pytest.mark.timeout(1800),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root for a mount namespace"),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="clones the repository"),
]
QUICK_START = re.search(r"## Quick start\n(.*?)\n## ", (ROOT / "README.md").read_text(), flags=re.DOTALL)[1]
INSTALL_COMMANDS, RUN_COMMANDS = (
    block.replace("\\\n", "").splitlines() for block in re.findall(r"```sh\n(.*?)```", QUICK_START, flags=re.DOTALL)
)
AS_NOBODY = build_pdeathsig_prefix("KILL", "--reuid=nobody", "--regid=nogroup", "--clear-groups")


def run_shell(script, directory, environment):
    """Runs as nobody. A script that starts with sudo runs as root, without that word."""
    prefix = [] if script.startswith("sudo ") else AS_NOBODY
    command = [*prefix, "sh", "-ec", script.removeprefix("sudo ")]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, input="")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_environment(home):
    """The required GCC may be outside /usr/bin. Without optimization, the build takes a fraction of the time."""
    path = f"{Path(shutil.which('gcc')).parent}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    return build_isolated_environment(home) | {"PATH": path, "CFLAGS": "-O0"}


@pytest.fixture(scope="module")
def clone():
    """A clone of the committed tree, in which nobody has run the README's build commands and "make deb"."""
    with tempfile.TemporaryDirectory(prefix="wal2bq-quick-start-") as name:
        home = Path(name)
        subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), home / "clone"], check=True)
        subprocess.run(["chown", "-R", "nobody", home], check=True)
        for command in (*(line for line in INSTALL_COMMANDS if not line.startswith("sudo ")), "make deb"):
            run_shell(command, home / "clone", build_environment(home))
        yield home / "clone"


@pytest.fixture
def private_system_directories(tmp_path):
    """In this thread and its child processes, writes to the system go to overlays, which no other process sees."""
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    mount_points = []

    def mount_filesystem(filesystem, mount_point, options="rw"):
        subprocess.run(["mount", "-t", filesystem, "-o", options, filesystem, mount_point], check=True)
        mount_points.append(mount_point)

    try:
        mount_filesystem("tmpfs", tmp_path)
        mount_filesystem("tmpfs", "/run")  # so that the package's scripts find no running systemd
        for name in ("usr", "etc", "var"):
            upper, work = (tempfile.mkdtemp(dir=tmp_path) for _ in range(2))
            os.chmod(upper, 0o755)
            mount_filesystem("overlay", f"/{name}", f"lowerdir=/{name},upperdir={upper},workdir={work}")
        yield
    finally:
        for mount_point in reversed(mount_points):
            subprocess.run(["umount", "--lazy", mount_point], check=True)


def install_from_source(clone, major_version):
    """apt-get only resolves the packages: the build has already used them."""
    for command in INSTALL_COMMANDS:
        if command.startswith("sudo "):
            command = command.replace("apt-get", "apt-get --simulate").replace("dev-15", f"dev-{major_version}")
            run_shell(command, clone, build_environment(clone.parent))


def install_from_packages(clone, _major_version):
    run_shell("sudo apt-get install --yes ./*.deb", clone / ".build/dist", build_environment(clone.parent))


@pytest.mark.parametrize("install", [install_from_source, install_from_packages])
def test_the_quick_start(install, clone, private_system_directories, new_cluster, local_bigquery):
    cluster = new_cluster(plugin=False)
    install(clone, cluster.major)
    if cluster.has_setting("output_plugin_libraries"):
        cluster.admin.execute("ALTER SYSTEM SET output_plugin_libraries = wal2bq")
        cluster.admin.execute("SELECT pg_reload_conf()")
    source = cluster.create_database("shop")
    source.run_script("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2)")
    home = Path(tempfile.mkdtemp(dir=clone.parent))
    shutil.chown(home, "nobody")

    # Only the servers' addresses differ from a user's, and a project for each test.
    project = install.__name__.replace("_", "-")
    environment = build_environment(home) | {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(cluster.port),
        "PGUSER": "postgres",
        "WAL2BQ_ENDPOINT": local_bigquery.url,
        "WAL2BQ_GRPC_ENDPOINT": local_bigquery.grpc_url,
        "WAL2BQ_PROJECT": project,
    }
    reader = local_bigquery.project(project).bigquery()

    # A build that ignored the variable would use Google's endpoint.
    assert "WAL2BQ_ENDPOINT" in run_shell("WAL2BQ_ENDPOINT=invalid wal2bq check 2>&1 || true", home, environment)
    *setup_commands, run_command = RUN_COMMANDS
    run_shell("\n".join(setup_commands), home, environment)

    def has_source_rows(table):
        assert service.poll() is None
        rows = reader.query_and_wait(f"SELECT id FROM `{project}.{table}` ORDER BY id")
        return [(row.id,) for row in rows] == source.fetch_rows("SELECT id FROM orders ORDER BY id")

    def is_current():
        assert service.poll() is None
        return run_shell("wal2bq status --config wal2bq.json >&2 && echo healthy || true", home, environment) != ""

    with subprocess.Popen([*AS_NOBODY, "sh", "-c", f"exec {run_command}"], cwd=home, env=environment) as service:
        try:
            wait_until(is_current, "status to succeed")
            assert has_source_rows("shop.public_orders")
            source.execute("UPDATE orders SET id = id + 2")
            wait_until(lambda: has_source_rows("shop_changes.public_orders__live"), "the update in the live view")
        finally:
            service.terminate()
    assert service.returncode == 0
    assert source.fetch_rows("SELECT plugin FROM pg_replication_slots WHERE NOT temporary") == [("wal2bq",)]
    run_shell("wal2bq drop --config wal2bq.json", home, environment)
    assert source.fetch_rows("SELECT plugin FROM pg_replication_slots") == []
