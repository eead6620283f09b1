/* Errors are values: a function returns false or NULL and fills one in; the caller that stops retrying logs it. */
#pragma once

#include "common/memory.h"

/* Exit codes that a supervisor can act on; the last three follow sysexits.h. */
enum
{
	EXIT_NOT_CURRENT = 1, /* the command ran, and a table differs or is behind */
	EXIT_USAGE = 64,
	EXIT_RETRY = 75,
	EXIT_REPAIR = 78
};

/* In order of severity. */
typedef enum ErrorKind
{
	ERROR_NONE,
	ERROR_RETRY,     /* transient */
	ERROR_QUOTA,     /* transient, but lasts for minutes */
	ERROR_BUSY,      /* another process holds the slot */
	ERROR_STOPPED,   /* the thread's cancellation token was cancelled */
	ERROR_NOT_FOUND, /* this kind and those below are permanent */
	ERROR_EXISTS,
	ERROR_DENIED,
	ERROR_INVALID,
	ERROR_REPAIR,
	ERROR_USAGE
} ErrorKind;

typedef struct Error
{
	ErrorKind kind;
	char message[1024]; /* "could not <verb> <object>: <cause>" */
	char hint[1024];    /* how to fix it; may be empty */
} Error;

/* Declared here, so that code that must not log can still say what is to be logged. */
typedef enum LogLevel
{
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_ERROR
} LogLevel;

/* Both return false, so that a failing function can return them. The arguments may point into the error. */
bool error_set(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);
bool error_set_hint(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Whether a retry can succeed without an operator's action. */
bool error_is_transient(const Error *error);

int error_get_exit_code(const Error *error);
