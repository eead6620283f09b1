import uuid

import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery


class Sandbox:
    """A project of its own with the dataset d, reached by Google's client with retries off."""

    def __init__(self, server):
        self.server = server
        self.control = server.project(f"p-{uuid.uuid4().hex[:12]}")
        self.control.configure(speed=1000)
        self.name = self.control.name
        self.client = self.control.bigquery(observer=False)
        self.client.create_dataset("d")

    def job(self, sql, **settings):
        job = self.client.query(sql, bigquery.QueryJobConfig(**settings), retry=None, job_retry=None)
        job.result(retry=None, job_retry=None)
        return job

    def rows(self, sql, **settings):
        config = bigquery.QueryJobConfig(**settings)
        return [tuple(row) for row in self.client.query_and_wait(sql, job_config=config, retry=None, job_retry=None)]

    def assert_rejected(self, sql, message):
        with pytest.raises(GoogleAPICallError, match=message):
            self.rows(sql)

    def call(self, method, path, body=None, **options):
        url = f"{self.control.url}/bigquery/v2/projects/{self.name}{path}"
        return self.client._http.request(method, url, json=body, **options)


@pytest.fixture
def bq(local_bigquery):
    sandbox = Sandbox(local_bigquery)
    yield sandbox
    sandbox.control.drop()
