"""Fixtures for every test directory."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest
from harness.bigquery import BigQueryFixture, get_live_project
from harness.pipeline import Pipeline
from harness.postgres import Cluster, Database, get_plugin_path
from localbq.client import Server


def pytest_runtest_setup(item: pytest.Item) -> None:
    if get_live_project() and item.get_closest_marker("emulated"):
        pytest.skip("needs the local BigQuery")


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    """Shared by a worker's tests. A test that restarts or reconfigures the server must use new_cluster."""
    with Cluster(plugin=get_plugin_path().exists()) as shared_cluster:
        yield shared_cluster


@pytest.fixture
def new_cluster() -> Iterator[Callable[..., Cluster]]:
    with ExitStack() as stack:

        def create(*arguments: Any, **options: Any) -> Cluster:
            return stack.enter_context(Cluster(*arguments, **options))

        yield create


@pytest.fixture
def database(cluster: Cluster) -> Iterator[Database]:
    new_database = cluster.create_database()
    yield new_database
    new_database.drop()


@pytest.fixture(scope="session")
def local_bigquery() -> Iterator[Server]:
    with Server() as server:
        yield server


@pytest.fixture
def bigquery(request: pytest.FixtureRequest) -> Iterator[BigQueryFixture]:
    fixture = (
        BigQueryFixture.create_live()
        if get_live_project()
        else BigQueryFixture.create_local(request.getfixturevalue("local_bigquery"))
    )
    yield fixture
    fixture.close()


@pytest.fixture
def new_pipeline(
    database: Database, new_cluster: object, bigquery: BigQueryFixture
) -> Iterator[Callable[..., Pipeline]]:
    """Depends on the server fixtures, so that the shippers are torn down first. A failed test prints their logs."""
    with ExitStack() as stack:

        def create(source: Database = database, **settings: Any) -> Pipeline:
            pipeline = stack.enter_context(Pipeline(source, bigquery, **settings))
            stack.callback(lambda: print(pipeline.describe_shippers()))
            return pipeline

        yield create


@pytest.fixture
def pipeline(new_pipeline: Callable[..., Pipeline]) -> Pipeline:
    """Replicates public.* from `database` to `bigquery`."""
    return new_pipeline()
