/*
 * One libpq connection, with fixed output settings. Every wait has a timeout and ends on cancellation. An action is the
 * verb phrase of the error message, such as "read the catalog".
 */
#pragma once

#include "common/cancellation.h"
#include "postgres/connect.h"

constexpr double DEFAULT_RECEIVE_TIMEOUT_SECONDS = 120;

#define PARAMETERS(...) ((const char *const[]) {__VA_ARGS__, nullptr})

typedef struct Connection
{
	PGconn *pg;
	ServerAddress address;
	int backend_pid;     /* PQbackendPID can be a number that a proxy has generated */
	bool is_direct;      /* no proxy was detected */
	bool is_copy_source; /* it is to the standby that copies read from */
	bool is_utf8;        /* false for SQL_ASCII, whose bytes arrive unconverted */
	uint32_t timeline;   /* at open_time; set only by session_open_replication */
	double open_time;
	double receive_timeout; /* seconds without input after which the connection counts as broken */
	char sqlstate[6];       /* of the last statement; empty unless the server reported an error */
} Connection;

/* If address is NULL, libpq chooses among the hosts. Rejects a connection pooler before it changes a setting. */
[[nodiscard]] Connection *connection_open(const Config *config, ConnectionKind kind, const ServerAddress *address,
                                          Error *error);
void connection_close(Connection *connection); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_close)

/* Without parameters, sql may contain several statements, and the connection may be a replication connection. */
[[nodiscard]] bool connection_send_query(Connection *connection, const char *action, const char *sql,
                                         const char *const *parameters, Error *error);

/* The last result with rows, else the last result; or the start of a COPY. */
[[nodiscard]] PGresult *connection_get_result(Connection *connection, const char *action, Error *error);

/* Both of the above. */
[[nodiscard]] PGresult *connection_query(Connection *connection, const char *action, const char *sql,
                                         const char *const *parameters, Error *error);
[[nodiscard]] bool connection_execute(Connection *connection, const char *action, const char *sql, Error *error);

/* For several statements: an array that owns their results, which include every one with rows. */
[[nodiscard]] GPtrArray *connection_query_all(Connection *connection, const char *action, const char *sql,
                                              Error *error);

/* Whether connection_get_result would wait for its first result. */
bool connection_is_busy(Connection *connection);

/* Whether the socket became readable within that many seconds. */
bool connection_poll(const Connection *connection, double seconds);

/* Waits until the socket is readable. On cancellation or after receive_timeout, cancels the statement and fails. */
[[nodiscard]] bool connection_wait_for_input(Connection *connection, const char *action, Error *error);

/*
 * Returns the length of the next message of a COPY, 0 if none has arrived, or -1 once the COPY has ended or failed;
 * connection_get_result then reports which. Free the message with PQfreemem.
 */
int connection_get_copy_data(Connection *connection, char **message);

/* Whether the last statement failed with this SQLSTATE, or with one of this class. */
bool connection_has_sqlstate(const Connection *connection, const char *prefix);
