"""Each installation method, built from the committed tree, replicates a table as an unprivileged user."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from harness import ROOT
from harness.processes import build_pdeathsig_prefix

pytestmark = [
    pytest.mark.slow,
    pytest.mark.emulated,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="clones the repository"),
]
VERSION = json.loads((ROOT / "META.json").read_text())["version"]


def get_compiler_directory():
    """The required GCC may be installed outside /usr/bin."""
    compiler = shutil.which("gcc")
    assert compiler, "gcc is not on PATH"
    return Path(compiler).parent


def run_unprivileged(*command, home, **options):
    user = pwd.getpwnam("nobody")
    identity = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"] if os.geteuid() == 0 else []
    environment = {
        "PATH": f"{get_compiler_directory()}:/usr/bin:/bin",
        "HOME": str(home),
        "PG_CONFIG": shutil.which(os.getenv("PG_CONFIG", "pg_config")),
    }
    result = subprocess.run(
        [*build_pdeathsig_prefix("KILL", *identity), *command],
        env=environment,
        cwd=home,
        capture_output=True,
        text=True,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def home():
    """A home directory with the build products of a clone: an installation, two packages and an archive."""
    with tempfile.TemporaryDirectory(prefix="wal2bq-packages-") as name:
        home = Path(name)
        subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), home / "clone"], check=True)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "nobody", home], check=True)
        run_unprivileged("make", "-C", "clone", "all", "deb", "dist", home=home)
        run_unprivileged("make", "-C", "clone", "install", f"DESTDIR={home}/installed", "PREFIX=/opt/w", home=home)
        assert run_unprivileged("git", "-C", "clone", "status", "--porcelain", home=home) == ""
        shutil.move(home / "clone/.build/dist", home / "dist")
        shutil.rmtree(home / "clone")
        yield home


@pytest.fixture
def assert_replicates(home, new_cluster, new_pipeline):
    def run(program, plugin):
        pipeline = new_pipeline(new_cluster(plugin=plugin).create_database())
        for change in (
            "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)",
            "UPDATE t SET id = id + 2",
        ):
            pipeline.source.run_script(change)
            (home / "job.json").write_text(json.dumps(pipeline.settings))
            run_unprivileged(program, "run", "--once", "--config", "job.json", home=home, timeout=240)
            pipeline.assert_replicated()
        assert pipeline.get_slot_value("plugin") == "wal2bq"

    return run


def test_make_install(home, assert_replicates):
    prefix = home / "installed/opt/w"
    assert_replicates(prefix / "bin/wal2bq", next(home.glob("installed/**/wal2bq.so")))
    assert "ExecStart=/opt/w/bin/wal2bq run" in (prefix / "lib/systemd/system/wal2bq.service").read_text()
    assert "CREATE EVENT TRIGGER" in (prefix / "share/doc/wal2bq/sql/postgres/ddl_messages.sql").read_text()
    page = (prefix / "share/man/man1/wal2bq.1").read_text()
    assert "@" not in page and ".B \\-\\-freshness" in page and ".SS wal2bq import\\-datastream" in page


def test_debian_packages(home, assert_replicates):
    plugin, shipper = sorted(home.glob("dist/*.deb"))
    for package in (plugin, shipper):
        run_unprivileged("dpkg-deb", "--extract", package, package.stem, home=home)
    assert not list(home.glob(f"{shipper.stem}/**/*.so"))
    assert "libpq5" in run_unprivileged("dpkg-deb", "--field", shipper, "Depends", home=home)
    assert "libcurl" not in run_unprivileged("dpkg-deb", "--field", plugin, "Depends", home=home)
    assert_replicates(home / shipper.stem / "usr/bin/wal2bq", next(home.glob(f"{plugin.stem}/**/wal2bq.so")))


def test_pgxn_archive(home):
    with zipfile.ZipFile(home / f"dist/wal2bq-{VERSION}.zip") as archive:
        provided = json.loads(archive.read(f"wal2bq-{VERSION}/META.json"))["provides"]["wal2bq"]
        assert {f"wal2bq-{VERSION}/{name}" for name in (provided["file"], provided["docfile"], "Makefile")} <= set(
            archive.namelist()
        )
