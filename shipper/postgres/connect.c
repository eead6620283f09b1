#include "postgres/connect.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/descriptors.h"
#include "common/log.h"
#include "postgres/notice.h"

constexpr double REQUEST_TIMEOUT_SECONDS = 2;

/* The user's settings override these. */
static const char *const default_parameters[][2] = {
    {"keepalives_idle", "30"},
    {"keepalives_interval", "10"},
    {"keepalives_count", "3"},
    {"tcp_user_timeout", "60000"},
};

/* libpq gives no SQLSTATE for a failed connection. A failure that is not listed here is transient. */
static const struct
{
	const char *cause;
	const char *hint;
} permanent_failures[] = {
    {"no password supplied", "Give the password in --source, PGPASSWORD or ~/.pgpass."},
    {"pg_hba.conf", "Allow this user, database and address in pg_hba.conf, then run: SELECT pg_reload_conf();"},
    {"permission denied for database", "Grant the role CONNECT on the database."},
    {"not permitted to log in", "Give the role LOGIN."},
    {"certificate", "Correct sslrootcert, sslcert, sslkey or the host name in --source."},
    {"private key", "Correct sslkey in --source. Only its owner may be able to read the file."},
    {"alert unknown ca", "Use a client certificate signed by a CA in the server's ssl_ca_file."},
    {"does not support SSL", "Set ssl = on in the server, or change sslmode in --source."},
    {"does not exist", "Correct the database or the user in --source."},
    {" value: \"", "Correct --source or the PG* environment variables."},
    {"connection option", "Correct --source or the PG* environment variables."},
    {"definition of service", "Correct the service in --source or PGSERVICE."},
};

/*
 * A blocking libpq call on a thread that the caller can detach. libpq's polling interface is no substitute: it blocks
 * on name lookups, and never moves on from a host that does not respond.
 */
typedef struct BlockingCall
{
	void (*function)(struct BlockingCall *call);
	atomic_int reference_count;
	Cancellation *token;
	SourceParameters *parameters; /* keeps the CA certificate's file open; may be NULL */
	GPtrArray *keywords;
	GPtrArray *values;
	PGconn *pg;
	PGPing ping;
	PGcancel *cancel;
} BlockingCall;

static BlockingCall *
blocking_call_new()
{
	BlockingCall *call = g_new(BlockingCall, 1);

	*call = (BlockingCall){.reference_count = 1,
	                       .token = cancellation_ref(cancellation_get_current()),
	                       .keywords = g_ptr_array_new_null_terminated(0, nullptr, true),
	                       .values = g_ptr_array_new_null_terminated(0, g_free, true)};
	return call;
}

static void
blocking_call_unref(BlockingCall *call)
{
	if (--call->reference_count > 0)
		return;
	cancellation_unref(call->token);
	source_parameters_unref(call->parameters);
	g_ptr_array_unref(call->keywords);
	g_ptr_array_unref(call->values);
	PQfinish(call->pg);
	PQfreeCancel(call->cancel);
	g_free(call);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockingCall, blocking_call_unref)

static void *
run_call_thread(void *argument)
{
	g_autoptr(BlockingCall) call = argument;

	cancellation_set_current(call->token);
	call->function(call);
	return nullptr;
}

/* Waits for timeout seconds or, if timeout is 0, until cancellation. Returns whether the function has returned. */
static bool
blocking_call_run(BlockingCall *call, void (*function)(BlockingCall *), double timeout)
{
	double deadline = clock_get_monotonic() + timeout;
	pthread_t thread;

	call->function = function;
	call->reference_count++;
	if (pthread_create(&thread, nullptr, run_call_thread, call) != 0)
	{
		call->reference_count--;
		return false;
	}
	while (timeout > 0 ? clock_get_monotonic() < deadline : !cancellation_is_requested())
	{
		int64_t until = clock_get_wall_time() + 50000;

		if (pthread_timedjoin_np(thread, nullptr, &(struct timespec){until / 1000000, until % 1000000 * 1000}) == 0)
			return true;
	}
	pthread_detach(thread);
	return false;
}

/* A notice receiver can be set only afterwards, and until then libpq prints the server's warnings. */
static void
call_connect(BlockingCall *call)
{
	g_auto(Buffer) output = {};

	log_capture_stderr(&output);
	call->pg = PQconnectdbParams((const char **) call->keywords->pdata, (const char **) call->values->pdata, true);
	log_capture_stderr(nullptr);
	notice_log_libpq_output(buffer_text(&output));
}

static void
call_ping(BlockingCall *call)
{
	g_auto(Buffer) ignored = {};

	log_capture_stderr(&ignored);
	call->ping = PQpingParams((const char **) call->keywords->pdata, (const char **) call->values->pdata, true);
	log_capture_stderr(nullptr);
}

static void
call_cancel(BlockingCall *call)
{
	char ignored[256];

	PQcancel(call->cancel, ignored, sizeof(ignored));
}

/* A later value overrides an earlier one, unless it is empty. */
static void
add_parameter(BlockingCall *call, const char *keyword, const char *value)
{
	g_ptr_array_add(call->keywords, (void *) keyword);
	g_ptr_array_add(call->values, g_strdup(value));
}

static BlockingCall *
prepare_call(const Config *config, SourceParameters *parameters, const ServerAddress *address, ConnectionKind kind,
             const char *options)
{
	BlockingCall *call = blocking_call_new();
	g_autofree char *hostaddr = source_parameters_get_value(parameters, "hostaddr", "PGHOSTADDR");
	g_autofree char *host = source_parameters_get_value(parameters, "host", "PGHOST");

	call->parameters = source_parameters_ref(parameters);
	for (int i = 0; i < COUNT_OF(default_parameters); i++)
		add_parameter(call, default_parameters[i][0], default_parameters[i][1]);
	if (getenv("PGCONNECT_TIMEOUT") == nullptr)
		add_parameter(call, "connect_timeout", "10");

	/* After a failover, the first host that responds may be the old primary, restarted as a standby. */
	if ((strchr(hostaddr, ',') || strchr(host, ',')) && getenv("PGTARGETSESSIONATTRS") == nullptr)
		add_parameter(call, "target_session_attrs", config->is_copy_source ? "standby" : "primary");
	add_parameter(call, "dbname", parameters->connection ?: "");
	ARRAY_EACH (const Label, field, parameters->fields)
		add_parameter(call, field->key, field->value);
	if (address != nullptr)
	{
		add_parameter(call, "host", address->host);
		add_parameter(call, "hostaddr", address->hostaddr);
		add_parameter(call, "port", address->port);
	}
	add_parameter(call, "options", options);
	add_parameter(call, "client_encoding", "UTF8");
	add_parameter(call, "replication", kind == CONNECTION_REPLICATION ? "database" : "false");
	return call;
}

bool
connect_set_pooler_error(const char *example_name, Error *error)
{
	error_set(error, ERROR_REPAIR, "could not use the source: it is a connection pooler, such as %s", example_name);
	return error_set_hint(error, "Give --source the host and port of PostgreSQL itself. wal2bq changes session "
	                             "settings, which a pooler would pass on to its other clients.");
}

static bool
set_connect_error(PGconn *pg, const char *cause, Error *error)
{
	/* PgBouncer's wording. PostgreSQL says "unrecognized configuration parameter". */
	if (strstr(cause, "unsupported startup parameter") != nullptr)
		return connect_set_pooler_error("PgBouncer", error);
	if (strstr(cause, "RDS Proxy") != nullptr && strstr(cause, "command-line options") != nullptr)
		return connect_set_pooler_error("RDS Proxy", error);
	error_set_cause(error, ERROR_REPAIR, "connect to PostgreSQL", cause);
	if (strstr(cause, "start walsender") != nullptr || strstr(cause, "start WAL sender") != nullptr)
	{
		g_autofree char *role = quote_identifier(PQuser(pg));

		return error_set_hint(error, "Run: ALTER ROLE %s REPLICATION; (on Amazon RDS: GRANT rds_replication TO %s;)",
		                      role, role);
	}
	for (int i = 0; i < COUNT_OF(permanent_failures); i++)
		if (strstr(cause, permanent_failures[i].cause) != nullptr)
			return error_set_hint(error, "%s", permanent_failures[i].hint);
	error->kind = ERROR_RETRY;
	if (strstr(cause, "max_wal_senders") != nullptr)
		error_set_hint(error, "Raise max_wal_senders and restart PostgreSQL. wal2bq needs two, or three on a standby.");
	return false;
}

typedef struct LoginAttempt
{
	const Config *config;
	ConnectionKind kind;
	const ServerAddress *address;
	const char *options;

	/* Out, reset by each attempt_login. */
	bool is_credential_failure; /* the credentials were rejected, or no token could be created */
	bool is_token_rejected;
} LoginAttempt;

/* Returns the token, which the caller frees. */
static char *
add_token(BlockingCall *call, const LoginAttempt *attempt, Error *error)
{
	g_auto(TokenTarget) target = {};
	char *token = token_target_resolve(&target, call->parameters, attempt->address, error)
	                  ? source_login_create_token(attempt->config->source_login, &target, error)
	                  : nullptr;

	add_parameter(call, "password", token);
	add_parameter(call, "port", target.port);
	add_parameter(call, "sslmode", target.sslmode);
	add_parameter(call, "gssencmode", "disable"); /* libpq would ignore sslmode in favour of GSSAPI */
	return token;
}

/* token may be NULL. */
static void
classify_failure(LoginAttempt *attempt, PGconn *pg, const char *token, Error *error)
{
	SourceLogin *login = attempt->config->source_login;
	g_autoptr(GString) cause = g_string_new(PQerrorMessage(pg));

	/* Tokens are not registered with the log, whose list of secrets would grow with each connection. */
	if (token != nullptr)
		g_string_replace(cause, token, "***", 0);

	bool is_rejected = strstr(cause->str, "authentication failed") != nullptr;

	attempt->is_credential_failure = is_rejected || strstr(cause->str, "no password supplied") != nullptr;
	attempt->is_token_rejected = is_rejected && token != nullptr;
	if (attempt->is_token_rejected)
		source_login_invalidate_token(login, token);
	if (is_rejected)
	{
		error_set_cause(error, ERROR_REPAIR, "connect to PostgreSQL", cause->str);
		error_set_hint(error, "%s", source_login_get_hint(login, attempt->kind));
	}
	else
		set_connect_error(pg, cause->str, error);
	descriptors_explain_error(error);
}

static PGconn *
attempt_login(LoginAttempt *attempt, SourceParameters *parameters, Error *error)
{
	g_autoptr(BlockingCall) call =
	    prepare_call(attempt->config, parameters, attempt->address, attempt->kind, attempt->options);
	g_autofree char *token = nullptr;

	attempt->is_credential_failure = attempt->is_token_rejected = false;
	if (attempt->config->source_auth != SOURCE_AUTH_PASSWORD && (token = add_token(call, attempt, error)) == nullptr)
		attempt->is_credential_failure = error->kind == ERROR_REPAIR;
	else if (!blocking_call_run(call, call_connect, 0))
		error_set_cause(error, cancellation_is_requested() ? ERROR_STOPPED : ERROR_RETRY, "connect to PostgreSQL",
		                cancellation_is_requested() ? "stopping" : "out of threads");
	else if (PQstatus(call->pg) != CONNECTION_OK)
		classify_failure(attempt, call->pg, token, error);
	else
		return g_steal_pointer(&call->pg);
	return nullptr;
}

PGconn *
connect_to_server(const Config *config, ConnectionKind kind, const ServerAddress *address, const char *options,
                  Error *error)
{
	SourceLogin *login = config->source_login;
	LoginAttempt attempt = {config, kind, address, options};
	Error failure = {};
	g_autoptr(SourceParameters) parameters = source_login_get_parameters(login);
	PGconn *pg = attempt_login(&attempt, parameters, &failure);

	if (pg == nullptr && failure.kind == ERROR_REPAIR &&
	    (source_login_reload(login, parameters) || attempt.is_token_rejected))
	{
		g_autoptr(SourceParameters) new_parameters = source_login_get_parameters(login);

		failure = (Error){};
		pg = attempt_login(&attempt, new_parameters, &failure);
	}
	if (pg != nullptr)
	{
		source_login_record_success(login, kind);
		return pg;
	}
	*error = failure;
	if (attempt.is_credential_failure && source_login_record_failure(login, kind))
		error->kind = ERROR_RETRY;
	return nullptr;
}

bool
connect_is_rejected(const Config *config, const ServerAddress *address)
{
	g_autoptr(SourceParameters) parameters = source_login_get_parameters(config->source_login);
	g_autoptr(BlockingCall) call = prepare_call(config, parameters, address, CONNECTION_SQL, nullptr);

	return blocking_call_run(call, call_ping, REQUEST_TIMEOUT_SECONDS) && call->ping == PQPING_REJECT;
}

void
connect_send_cancel(PGconn *pg)
{
	g_autoptr(BlockingCall) call = blocking_call_new();

	call->cancel = PQgetCancel(pg);
	blocking_call_run(call, call_cancel, REQUEST_TIMEOUT_SECONDS);
}
