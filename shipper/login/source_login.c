#include "login/source_login.h"

#include "common/clock.h"
#include "common/log.h"
#include "google/credentials.h"
#include "login/rds_token.h"

/* A rotation changes the server and the secret at different times, and a mounted secret lags by a minute or two. */
constexpr double ROTATION_TIMEOUT_SECONDS = 600;

/* The server receives the token, so it should grant no access to BigQuery. */
#define CLOUD_SQL_LOGIN_SCOPE "https://www.googleapis.com/auth/sqlservice.login"

/* Kept for each kind of connection, because a server can accept one kind and reject the other. */
typedef struct LoginHistory
{
	bool has_succeeded;
	double first_failure_time; /* since the last success; 0 if there was none */
} LoginHistory;

struct SourceLogin
{
	const Config *config;
	AwsKeyCache aws_keys;

	pthread_mutex_t lock; /* never held during I/O; guards the remaining members */
	SourceParameters *parameters;
	Credentials *google_credentials; /* NULL until the first token */
	LoginHistory histories[CONNECTION_KIND_COUNT];
};

SourceLogin *
source_login_open(const Config *config, Error *error)
{
	SourceParameters *parameters = source_parameters_read(config, error);

	if (parameters == nullptr)
		return nullptr;

	SourceLogin *login = g_new(SourceLogin, 1);

	*login = (SourceLogin){.config = config,
	                       .aws_keys = {.lock = PTHREAD_MUTEX_INITIALIZER},
	                       .lock = PTHREAD_MUTEX_INITIALIZER,
	                       .parameters = parameters};
	return login;
}

SourceParameters *
source_login_get_parameters(SourceLogin *login)
{
	pthread_mutex_lock(&login->lock);

	SourceParameters *parameters = source_parameters_ref(login->parameters);

	pthread_mutex_unlock(&login->lock);
	return parameters;
}

static bool
is_secret_mutable(const Secret *secret)
{
	return secret->file != nullptr || secret->version != nullptr;
}

static bool
has_mutable_secret(const SourceSecrets *secrets)
{
	ARRAY_EACH (const Secret, field, secrets->fields)
		if (is_secret_mutable(field))
			return true;
	return is_secret_mutable(&secrets->connection) || is_secret_mutable(&secrets->ca_certificate);
}

bool
source_login_reload(SourceLogin *login, const SourceParameters *failed_parameters)
{
	if (!has_mutable_secret(&login->config->source_secrets))
		return false;

	Error error = {};
	g_autoptr(SourceParameters) parameters = source_parameters_read(login->config, &error);

	if (parameters == nullptr && error.kind != ERROR_STOPPED)
		log_warning("could not read the source's secrets again: %s", error.message);
	if (parameters == nullptr || source_parameters_equal(parameters, failed_parameters))
		return false;
	log_info("the source's secrets have changed; connecting with the new values");
	pthread_mutex_lock(&login->lock);
	source_parameters_unref(login->parameters);
	login->parameters = g_steal_pointer(&parameters);
	pthread_mutex_unlock(&login->lock);
	return true;
}

/* Stores new_credentials, which may be NULL, unless another thread was first. Returns the stored ones, or NULL. */
static Credentials *
share_google_credentials(SourceLogin *login, Credentials *new_credentials)
{
	pthread_mutex_lock(&login->lock);

	Credentials *credentials = login->google_credentials = login->google_credentials ?: new_credentials;

	pthread_mutex_unlock(&login->lock);
	if (credentials != new_credentials)
		credentials_close(new_credentials);
	return credentials;
}

static char *
get_google_token(SourceLogin *login, Error *error)
{
	Credentials *credentials = share_google_credentials(login, nullptr);
	const char *quota_project;

	if (credentials == nullptr &&
	    (credentials = credentials_open_scoped(login->config, CLOUD_SQL_LOGIN_SCOPE, &quota_project, error)) == nullptr)
		return nullptr;
	return credentials_get_token(share_google_credentials(login, credentials), error);
}

char *
source_login_create_token(SourceLogin *login, const TokenTarget *target, Error *error)
{
	if (login->config->source_auth == SOURCE_AUTH_RDS_IAM)
		return rds_token_create(&login->aws_keys, target, login->config->ca_file, error);
	return get_google_token(login, error);
}

void
source_login_invalidate_token(SourceLogin *login, const char *token)
{
	if (login->config->source_auth == SOURCE_AUTH_RDS_IAM)
		rds_token_invalidate_keys(&login->aws_keys);
	else
		credentials_invalidate_token(share_google_credentials(login, nullptr), token);
}

void
source_login_record_success(SourceLogin *login, ConnectionKind kind)
{
	pthread_mutex_lock(&login->lock);
	login->histories[kind] = (LoginHistory){.has_succeeded = true};
	pthread_mutex_unlock(&login->lock);
}

/* With no password configured, libpq reads the passfile for each connection. */
static bool
can_credentials_change(SourceLogin *login)
{
	g_autoptr(SourceParameters) parameters = source_login_get_parameters(login);
	g_autofree char *password = source_parameters_get_value(parameters, "password", "PGPASSWORD");

	return login->config->source_auth != SOURCE_AUTH_PASSWORD || password[0] == '\0' ||
	       has_mutable_secret(&login->config->source_secrets);
}

bool
source_login_record_failure(SourceLogin *login, ConnectionKind kind)
{
	LoginHistory *history = &login->histories[kind];
	double now = clock_get_monotonic();

	pthread_mutex_lock(&login->lock);
	if (history->first_failure_time == 0)
		history->first_failure_time = now;

	bool is_recent = history->has_succeeded && now - history->first_failure_time < ROTATION_TIMEOUT_SECONDS;

	pthread_mutex_unlock(&login->lock);
	return is_recent && can_credentials_change(login);
}

const char *
source_login_get_hint(const SourceLogin *login, ConnectionKind kind)
{
	if (login->config->source_auth == SOURCE_AUTH_CLOUDSQL_IAM)
		return "Set the flag cloudsql.iam_authentication, grant the account roles/cloudsql.instanceUser, and add it to "
		       "the instance as an IAM user. The user in --source is its address without .gserviceaccount.com.";
	if (login->config->source_auth == SOURCE_AUTH_PASSWORD)
		return "Correct the user or the password in --source, PGPASSWORD or ~/.pgpass.";
	if (kind == CONNECTION_REPLICATION)
		return "Set rds.iam_auth_for_replication to 1 in the parameter group: replication connections need it.";
	return "Enable IAM database authentication, grant the role rds_iam, and allow rds-db:connect in the IAM policy. "
	       "The "
	       "host and port in --source must be the instance's own, and this machine's clock must be correct.";
}
