"""BigQuery's errors, by reason."""

from typing import Any

STATUSES = {
    "accessDenied": 403,
    "authError": 401,
    "backendError": 503,
    "billingNotEnabled": 403,
    "blocked": 403,
    "bytesBilledLimitExceeded": 400,
    "conditionNotMet": 412,
    "duplicate": 409,
    "internalError": 500,
    "invalid": 400,
    "invalidQuery": 400,
    "jobBackendError": 400,
    "jobInternalError": 400,
    "jobRateLimitExceeded": 400,
    "notFound": 404,
    "quotaExceeded": 403,
    "rateLimitExceeded": 403,
    "resourceInUse": 400,
    "resourcesExceeded": 400,
    "stopped": 400,
    "timeout": 400,
}

# Errors that share a reason with others, so that only their text distinguishes them.
BY_TEXT = {
    "concurrentUpdate": ("invalidQuery", "Could not serialize access to table {} due to concurrent update"),
    "transactionAborted": ("invalidQuery", "Transaction is aborted due to concurrent update against table {}."),
    "tooManyDml": (
        "resourcesExceeded",
        "Resources exceeded during query execution: Too many DML statements outstanding against table {}, limit is 20.",
    ),
    "streamingBuffer": (
        "invalidQuery",
        "UPDATE or DELETE statement over table {} would affect rows in the streaming buffer, which is not supported",
    ),
}


class ApiError(Exception):
    def __init__(self, reason: str, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.status = status or STATUSES[reason]

    def detail(self) -> dict[str, str]:
        return {"reason": self.reason, "message": self.message}

    def body(self) -> dict[str, Any]:
        errors = [{"domain": "global", **self.detail()}] if self.reason else []
        return {"error": {"code": self.status, "message": self.message, "errors": errors}}


def invalid(message: str) -> ApiError:
    return ApiError("invalid", message)


def invalid_query(message: str) -> ApiError:
    return ApiError("invalidQuery", message)


def unsupported(feature: str) -> ApiError:
    """For a feature that BigQuery may accept, but that this server cannot emulate exactly."""
    return invalid_query(f"The local BigQuery does not support {feature}")


def make_named_error(name: str, table: str, message: str = "") -> ApiError:
    """The error for a reason, a key of BY_TEXT, or a bare HTTP status."""
    if name in BY_TEXT:
        reason, text = BY_TEXT[name]
        return ApiError(reason, message or text.format(table))
    if name.isdigit():
        return ApiError("", message or f"HTTP status {name}", int(name))
    if name == "accessDenied":
        return ApiError(name, message or f"Access Denied: Table {table}: Permission denied (or it may not exist).")
    return ApiError(name, message or f"Injected {name}")
