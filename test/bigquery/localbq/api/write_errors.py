"""The Storage Write API's errors."""

from typing import Any

from google.cloud.bigquery_storage_v1 import types
from grpc import StatusCode

StorageError: Any = types.StorageError.pb()
AppendRowsResponse: Any = types.AppendRowsResponse.pb()

_DENIED = "Permission 'TABLES_UPDATE_DATA' denied on resource '{}' (or it may not exist)."
REASONS: dict[str, tuple[StatusCode, str]] = {
    **{code.name: (code, f"Injected {code.name}") for code in StatusCode},
    "PERMISSION_DENIED": (StatusCode.PERMISSION_DENIED, _DENIED),
    "accessDenied": (StatusCode.PERMISSION_DENIED, _DENIED),
    "authError": (StatusCode.UNAUTHENTICATED, "Request had invalid authentication credentials."),
    "backendError": (StatusCode.UNAVAILABLE, "The service is currently unavailable."),
    "internalError": (StatusCode.INTERNAL, "Internal error encountered."),
    "rateLimitExceeded": (StatusCode.RESOURCE_EXHAUSTED, "Exceeds 'AppendRows throughput' quota"),
    "quotaExceeded": (StatusCode.RESOURCE_EXHAUSTED, "Exceeds 'AppendRows throughput' quota"),
    "notFound": (StatusCode.NOT_FOUND, "Requested entity was not found. Entity: {}"),
    "invalid": (StatusCode.INVALID_ARGUMENT, "Request contains an invalid argument."),
    "timeout": (StatusCode.DEADLINE_EXCEEDED, "Deadline exceeded"),
    "idle": (StatusCode.ABORTED, "Closing the stream because it has been inactive for 600 seconds. Entity: {}"),
    "recreated": (StatusCode.NOT_FOUND, "Table {} is re-created."),
    "extraFields": (
        StatusCode.INVALID_ARGUMENT,
        "Input schema has more fields than BigQuery schema, extra fields: '{}'",
    ),
    "cannotRoute": (StatusCode.INVALID_ARGUMENT, "Cannot route on empty project id ''"),
}


class WriteError(Exception):
    """Ends the call, unless it is in band: then it is one response, and later requests may still succeed."""

    def __init__(self, code: StatusCode, message: str, in_band: bool = False) -> None:
        super().__init__(message)
        self.code, self.message, self.in_band = code, message, in_band
        self.row_errors: dict[int, str] = {}

    def response(self) -> Any:
        response = AppendRowsResponse()
        response.error.code, response.error.message = self.code.value[0], self.message
        if self.message.startswith("Input schema has more fields"):
            detail = StorageError(code=StorageError.SCHEMA_MISMATCH_EXTRA_FIELDS, error_message=self.message)
            response.error.details.add().Pack(detail)
        for index, message in self.row_errors.items():
            response.row_errors.add(index=index, code="FIELDS_ERROR", message=message)
        return response


def write_error(reason: str, entity: str, message: str = "", in_band: bool = False) -> WriteError:
    code, text = REASONS.get(reason, REASONS["backendError"])
    return WriteError(code, message or text.format(entity), in_band)


def invalid_argument(message: str, in_band: bool = False) -> WriteError:
    return WriteError(StatusCode.INVALID_ARGUMENT, message, in_band)
