"""The REST methods of datasets, tables and tabledata."""

from collections.abc import Callable
from typing import Any

from ..data import clock, rules, values
from ..data.database import Connection
from ..data.project import Project, get_project
from ..data.rules import Resource
from ..data.table import Table
from ..data.types import Type
from ..errors import ApiError, invalid, unsupported
from ..sql.binding import Names, get_view_schema
from .admission import admit_request
from .http import Reply, Request, Route

PAGE_ROWS = 10_000
LISTING_PAGE = 50
_DATASET_FIELDS = (
    *("location", "description", "friendlyName", "labels", "access", "defaultEncryptionConfiguration"),
    *("defaultTableExpirationMs", "defaultPartitionExpirationMs", "maxTimeTravelHours", "storageBillingModel"),
)
# maxStaleness is missing on purpose: BigQuery has been seen to accept it here without storing it.
_TABLE_FIELDS = (
    *("schema", "view", "description", "friendlyName", "labels", "expirationTime", "encryptionConfiguration"),
    *("timePartitioning", "rangePartitioning", "clustering", "requirePartitionFilter", "tableConstraints"),
)
_INT64_FIELDS = {"expirationMs", "expirationTime", "defaultTableExpirationMs", "defaultPartitionExpirationMs"}
_INT64_FIELDS |= {"start", "end", "interval"}


def _apply_patch(resource: Resource, patch: Resource) -> Resource:
    """Objects merge, null removes, and all else replaces."""
    result = dict(resource)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = _apply_patch(result.get(key, {}), value)
        else:
            result[key] = str(value) if key in _INT64_FIELDS else value
    return result


def _select_settable_fields(request: Request, fields: tuple[str, ...]) -> Resource:
    return {key: value for key, value in request.json().items() if key in fields}


def _check_etag(request: Request, resource: Resource) -> None:
    if request.headers.get("If-Match", resource["etag"]) != resource["etag"]:
        raise ApiError("conditionNotMet", "Precondition check failed.")


def get_page_bounds(request: Request, total: int, max_results: int) -> tuple[int, int]:
    start = int(request.option("pageToken") or request.option("startIndex", "0"))
    return start, min(total, start + min(max_results, int(request.option("maxResults", str(max_results)))))


def listing(request: Request, key: str, items: list[Resource]) -> Resource:
    """Like BigQuery, it leaves out an empty list."""
    start, end = get_page_bounds(request, len(items), 1000 if request.option("maxResults") else LISTING_PAGE)
    return ({key: items[start:end]} if start < end else {}) | ({"nextPageToken": str(end)} if end < len(items) else {})


def format_rest_rows(types: list[Type], rows: list[tuple[Any, ...]], int64_timestamps: bool) -> Resource:
    cells = [[{"v": values.cell(t, v, int64_timestamps)} for t, v in zip(types, row, strict=True)] for row in rows]
    return {"rows": [{"f": row} for row in cells]} if rows else {}


def requests_int64_timestamps(request: Request) -> bool:
    return request.option("formatOptions.useInt64Timestamp").lower() == "true"


def insert_dataset(request: Request, project: Project) -> Resource:
    name = request.json().get("datasetReference", {}).get("datasetId", "")
    if name in project.datasets:
        raise ApiError("duplicate", f"Already Exists: Dataset {project.name}:{name}")
    return project.put_dataset(name, _apply_patch({}, _select_settable_fields(request, _DATASET_FIELDS))).resource


def get_dataset(_: Request, project: Project, name: str) -> Resource:
    return project.dataset(name).resource


def list_datasets(request: Request, project: Project) -> Resource:
    visible_resource = [
        name for name in sorted(project.datasets) if request.option("all").lower() == "true" or name[0] != "_"
    ]
    return {"kind": "bigquery#datasetList"} | listing(
        request, "datasets", [project.datasets[name].resource for name in visible_resource]
    )


def patch_dataset(request: Request, project: Project, name: str) -> Resource:
    old = project.dataset(name).resource
    _check_etag(request, old)
    if not request.observer:
        project.quotas.consume(clock.DATASET_UPDATES, name)
    new = _apply_patch(old, _select_settable_fields(request, _DATASET_FIELDS))
    if new.get("location") != old["location"]:
        raise invalid("A dataset's location cannot be changed")
    return project.put_dataset(name, new).resource


def delete_dataset(request: Request, project: Project, name: str) -> Reply:
    if project.dataset(name).tables and request.option("deleteContents").lower() != "true":
        raise ApiError("resourceInUse", f"Dataset {project.name}:{name} is still in use")
    project.drop_dataset(name)
    return Reply(204)


def _add_view_schema(project: Project, dataset: str, resource: Resource) -> Resource:
    if resource["view"].get("useLegacySql", True):
        raise unsupported("legacy SQL, which is the default: set view.useLegacySql to false")
    names = Names(project.name, project.clock.now(), location=project.dataset(dataset).location)
    return resource | {"schema": get_view_schema(names.bind_view(project.name, resource["view"].get("query", "")))}


def _describe_table(db: Connection, table: Table) -> Resource:
    rows, size = (0, 0) if table.is_view else table.measure(db)
    rows = round(rows / table.scale)  # It agrees with COUNT(*).
    buffer = {"streamingBuffer": {"estimatedRows": "0", "estimatedBytes": "0"}} if table.has_streaming_buffer() else {}
    return table.resource | {"numRows": str(rows), "numBytes": str(size), "numTotalLogicalBytes": str(size)} | buffer


def insert_table(request: Request, project: Project, dataset: str) -> Resource:
    name, resource = _get_new_table_name(request), _apply_patch({}, _select_settable_fields(request, _TABLE_FIELDS))
    project.dataset(dataset)
    if not request.observer:
        project.quotas.consume(clock.TABLE_INSERTS, "")
    project.check_absent(dataset, name)
    if "view" in resource:
        if "schema" in resource:
            raise invalid("Schema field shouldn't be used as input with a view")
        resource = _add_view_schema(project, dataset, resource)
    if not request.observer:
        project.consume_update_quota(dataset, name)
    with Connection() as db:
        table = project.new_table(db, dataset, name, resource)
    project.publish(table)
    return table.resource | {"numRows": "0", "numBytes": "0"}


def _get_new_table_name(request: Request) -> str:
    return request.json().get("tableReference", {}).get("tableId", "")


def get_table(request: Request, project: Project, dataset: str, name: str) -> Resource:
    table = project.table(dataset, name)
    with Connection() as db:
        resource = _describe_table(db, table)
    if request.reply_fault != "stale_row_count":
        table.reported_row_count = resource["numRows"]
    return resource | {"numRows": table.reported_row_count}


def list_tables(request: Request, project: Project, dataset: str) -> Resource:
    tables = [table for name in sorted(project.dataset(dataset).tables) if (table := project.find_table(dataset, name))]
    omitted_keys = ("schema", "view", "description", "etag", "tableConstraints", "maxStaleness", "lastModifiedTime")
    brief = [{key: value for key, value in table.resource.items() if key not in omitted_keys} for table in tables]
    return listing(request, "tables", brief) | {"kind": "bigquery#tableList", "totalItems": len(tables)}


def patch_table(request: Request, project: Project, dataset: str, name: str) -> Resource:
    project.wait_for_transaction(project.table(dataset, name))
    table, patch = project.table(dataset, name), _select_settable_fields(request, _TABLE_FIELDS)
    _check_etag(request, table.resource)
    if not request.observer:
        project.consume_update_quota(dataset, name)
    resource = _apply_patch(table.resource, patch)
    if table.is_view and patch.get("view"):
        resource = _add_view_schema(project, dataset, resource | {"view": patch["view"]})
    elif "schema" in patch:
        fields = rules.normalize_fields(resource.get("schema", {}).get("fields", []))
        rules.check_schema_change([column.field for column in table.columns], fields)
    with Connection() as db:
        project.alter_table(db, table, resource)
        return _describe_table(db, table)


def delete_table(_: Request, project: Project, dataset: str, name: str) -> Reply:
    project.drop_table(project.table(dataset, name))
    return Reply(204)


def list_rows(request: Request, project: Project, dataset: str, name: str) -> Resource:
    table = project.table(dataset, name)
    if table.is_view:
        raise invalid(f"Cannot list a table of type VIEW: {table}")
    if table.changes:
        table.changes.apply_if_due()
    selected = request.option("selectedFields").lower()
    columns = [column for column in table.columns if not selected or column.name.lower() in selected.split(",")]
    if not request.observer and project.is_restricted(table, columns):
        raise ApiError("accessDenied", f"Access Denied: Table {table}: User does not have full access to its data")
    with Connection() as db:
        [(total,)] = db.run(f"SELECT count(*) FROM {table.rows_sql()}")
        start, end = get_page_bounds(request, total, PAGE_ROWS)
        # Newest first, since BigQuery promises no order and a client must not rely on insertion order.
        query = f"SELECT {', '.join(column.stored for column in columns)} FROM {table.rows_sql()} ORDER BY rowid DESC"
        rows = db.run(f"{query} LIMIT {end - start} OFFSET {start}") if start < end else []
    body = format_rest_rows([column.type for column in columns], rows, requests_int64_timestamps(request))
    body |= {"kind": "bigquery#tableDataList", "totalRows": str(total)}
    return body | ({"pageToken": str(end)} if end < total else {})


def _make_route(method: str, path: str, op: str, handler: Callable[..., Resource | Reply]) -> Route:
    def serve(request: Request, project_name: str, *names: str) -> Resource | Reply:
        project = get_project(project_name)
        table = (*names, _get_new_table_name(request)) if op == "tables.insert" else names
        with admit_request(request, project, op, [".".join(table)] if len(table) == 2 else []), project.lock:
            return handler(request, project, *names)

    return method, f"/bigquery/v2/projects/{{}}/datasets{path}", serve


ROUTES = [
    _make_route("POST", "", "datasets.insert", insert_dataset),
    _make_route("GET", "", "datasets.list", list_datasets),
    _make_route("GET", "/{}", "datasets.get", get_dataset),
    _make_route("PATCH", "/{}", "datasets.patch", patch_dataset),
    _make_route("DELETE", "/{}", "datasets.delete", delete_dataset),
    _make_route("POST", "/{}/tables", "tables.insert", insert_table),
    _make_route("GET", "/{}/tables", "tables.list", list_tables),
    _make_route("GET", "/{}/tables/{}", "tables.get", get_table),
    _make_route("PATCH", "/{}/tables/{}", "tables.patch", patch_table),
    _make_route("DELETE", "/{}/tables/{}", "tables.delete", delete_table),
    _make_route("GET", "/{}/tables/{}/data", "tabledata.list", list_rows),
]
