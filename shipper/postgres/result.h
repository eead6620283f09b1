/* Query results, SQL quoting, and errors that contain strings from the server. */
#pragma once

#include <libpq-fe.h>

#include "common/error.h"
#include "common/lsn.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

/* Values by column name. SQL's NULL, a missing row and a NULL result all read as NULL, 0 or false. */
const char *result_get_string(const PGresult *result, int row, const char *column);
int64_t result_get_integer(const PGresult *result, int row, const char *column);
bool result_get_boolean(const PGresult *result, int row, const char *column);
Lsn result_get_lsn(const PGresult *result, int row, const char *column);

/* Binary search in a result that is sorted by column: the first row whose value is at least oid, else the row count. */
int result_find_row(const PGresult *result, const char *column, Oid oid);

Lsn lsn_parse(const char *string);

/* A copy in which invalid UTF-8, which a SQL_ASCII database can send, is escaped. The caller frees it. */
char *string_escape_invalid(const char *string);

/* Sets the message "could not <action>: <cause>", escaped and on one line. Returns false. */
bool error_set_cause(Error *error, ErrorKind kind, const char *action, const char *cause);

/* For UTF-8 and SQL_ASCII, with standard_conforming_strings on. The caller frees the result. */
char *quote_identifier(const char *name);
char *quote_literal(const char *string);
