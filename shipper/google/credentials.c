#include "google/credentials.h"

#include <pthread.h>
#include <unistd.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/log.h"
#include "google/credential_file.h"
#include "google/environment.h"
#include "google/grant.h"
#include "google/retry.h"

/* Longer than the retry timeout, so that a one-minute outage of the token service fails no request. */
constexpr double REFRESH_MARGIN_SECONDS = 225;
constexpr double REFRESH_RETRY_DELAY_SECONDS = 10;

constexpr long LOCK_POLL_MICROSECONDS = 10000;

/* A metadata server may still be starting; but outside Google Cloud there is none, and the user is waiting. */
constexpr int MAX_METADATA_RETRIES = 4;

#define AUTHENTICATION_HINT                                                                                            \
	"Name a service account's key file with --credentials or GOOGLE_APPLICATION_CREDENTIALS, run \"gcloud auth "       \
	"application-default login\", or attach a service account to this machine."

struct Credentials
{
	char *action; /* completes "could not ..." */
	const char *ca_file;
	const char *scope; /* may be NULL */

	pthread_mutex_t refresh_lock; /* held during network I/O; guards the next two members; taken before token_lock */
	json_object *file;            /* NULL selects the metadata server */
	bool has_succeeded;

	pthread_mutex_t token_lock; /* never held during I/O; guards the remaining members */
	char *token;
	double refresh_time;
	double expiry_time;
};

/* NULL if there is no file. A configured path is returned even if it is missing, so that no other identity is used. */
static char *
find_credentials_file(const Config *config)
{
	const char *configured_path = config->credentials ?: environment_get_value("GOOGLE_APPLICATION_CREDENTIALS");
	const char *gcloud_directory = environment_get_value("CLOUDSDK_CONFIG");
	const char *home_directory = environment_get_value("HOME");
	g_autofree char *path = nullptr;

	if (configured_path != nullptr)
		return g_strdup(configured_path);
	if (gcloud_directory != nullptr)
		path = g_strdup_printf("%s/application_default_credentials.json", gcloud_directory);
	else if (home_directory != nullptr)
		path = g_strdup_printf("%s/.config/gcloud/application_default_credentials.json", home_directory);
	return path != nullptr && access(path, F_OK) == 0 ? g_steal_pointer(&path) : nullptr;
}

static bool
parse_credentials_file(Credentials *credentials, const char *path, Error *error)
{
	/* If path is the key itself, the error must not quote it. */
	if (strchr(path, '{') != nullptr && access(path, F_OK) != 0)
	{
		error_set(error, ERROR_REPAIR, "could not sign in: the credentials setting contains JSON, not a file's path");
		return error_set_hint(error, AUTHENTICATION_HINT);
	}
	credentials->action = g_strdup_printf("sign in with the credentials file \"%s\"", path);

	g_autofree char *text = credential_file_read(path, error);

	if (text != nullptr)
	{
		credentials->file = json_tokener_parse(text);
		if (json_object_is_type(credentials->file, json_type_object))
			return true;
		error_set(error, ERROR_REPAIR, "it is not a JSON object");
	}
	error_prefix_action(error, credentials->action, nullptr);
	return error_set_hint(error, AUTHENTICATION_HINT);
}

/* A copy of the cached token; NULL if there is none or *deadline, which token_lock guards, has passed. */
static char *
get_cached_token(Credentials *credentials, const double *deadline)
{
	pthread_mutex_lock(&credentials->token_lock);

	char *token = clock_get_monotonic() < *deadline ? g_strdup(credentials->token) : nullptr;

	pthread_mutex_unlock(&credentials->token_lock);
	return token;
}

static char *
refresh_token(Credentials *credentials, Error *error)
{
	double request_time = clock_get_monotonic();
	AccessToken token = {};
	bool is_granted = credentials->file
	                      ? grant_from_file(credentials->file, credentials->scope, credentials->ca_file, &token, error)
	                      : grant_from_metadata(credentials->scope, &token, error);

	pthread_mutex_lock(&credentials->token_lock);
	if (is_granted)
	{
		string_assign(&credentials->token, token.value);
		credentials->expiry_time = request_time + token.lifetime;
		credentials->refresh_time = credentials->expiry_time - MIN(REFRESH_MARGIN_SECONDS, token.lifetime / 2);
	}
	else if (error->kind != ERROR_STOPPED)
		credentials->refresh_time = MIN(clock_get_monotonic() + REFRESH_RETRY_DELAY_SECONDS, credentials->expiry_time);
	pthread_mutex_unlock(&credentials->token_lock);

	credentials->has_succeeded |= is_granted;
	if (is_granted)
		return token.value;

	/* The outage of a metadata server that has replied before is transient. */
	if (error->kind == ERROR_NOT_FOUND && credentials->has_succeeded)
		error->kind = ERROR_RETRY;
	error_prefix_action(error, credentials->action, nullptr);
	return nullptr;
}

char *
credentials_get_token(Credentials *credentials, Error *error)
{
	char *token = get_cached_token(credentials, &credentials->refresh_time);

	if (token != nullptr)
		return token;

	/*
	 * One thread refreshes. The others wait for it only if the old token has expired or was invalidated. They poll,
	 * because the lock's holder may have another cancellation token.
	 */
	while (pthread_mutex_trylock(&credentials->refresh_lock) != 0)
	{
		if ((token = get_cached_token(credentials, &credentials->expiry_time)) != nullptr)
			return token;
		if (cancellation_is_requested())
		{
			error_set(error, ERROR_STOPPED, "stopped while waiting for an access token");
			return nullptr;
		}
		g_usleep(LOCK_POLL_MICROSECONDS);
	}
	token = get_cached_token(credentials, &credentials->refresh_time) ?: refresh_token(credentials, error);
	if (token == nullptr && error->kind != ERROR_STOPPED &&
	    (token = get_cached_token(credentials, &credentials->expiry_time)) != nullptr)
		log_warning("%s; the old token is still valid", error->message);
	pthread_mutex_unlock(&credentials->refresh_lock);
	return token;
}

void
credentials_invalidate_token(Credentials *credentials, const char *token)
{
	pthread_mutex_lock(&credentials->token_lock);
	if (string_equal(credentials->token, token))
		g_clear_pointer(&credentials->token, g_free);
	pthread_mutex_unlock(&credentials->token_lock);
}

Credentials *
credentials_open_scoped(const Config *config, const char *scope, const char **quota_project, Error *error)
{
	g_autoptr(Credentials) credentials = g_new0(Credentials, 1);
	g_autofree char *path = find_credentials_file(config);

	credentials->ca_file = config->ca_file;
	credentials->scope = scope;
	pthread_mutex_init(&credentials->refresh_lock, nullptr);
	pthread_mutex_init(&credentials->token_lock, nullptr);
	if (path == nullptr)
		credentials->action = g_strdup("sign in through the metadata server, having found no credentials file");
	else if (!parse_credentials_file(credentials, path, error))
		return nullptr;
	if (config->impersonate != nullptr)
		credentials->file = grant_build_impersonation_file(config->impersonate, credentials->file);
	*quota_project =
	    environment_get_value("GOOGLE_CLOUD_QUOTA_PROJECT") ?: json_get_string(credentials->file, "quota_project_id");

	Retry retry = {};

	do
	{
		g_autofree char *token = refresh_token(credentials, error);

		if (token != nullptr)
			return g_steal_pointer(&credentials);
		if (error->kind == ERROR_NOT_FOUND)
			error->kind = retry.failure_count < MAX_METADATA_RETRIES ? ERROR_RETRY : ERROR_REPAIR;
	} while (retry_back_off(&retry, error));
	if (error->kind == ERROR_REPAIR && error->hint[0] == '\0')
		error_set_hint(error, AUTHENTICATION_HINT);
	return nullptr;
}

Credentials *
credentials_open(const Config *config, const char **quota_project, Error *error)
{
	return credentials_open_scoped(config, nullptr, quota_project, error);
}

void
credentials_close(Credentials *credentials)
{
	if (credentials == nullptr)
		return;
	pthread_mutex_destroy(&credentials->refresh_lock);
	pthread_mutex_destroy(&credentials->token_lock);
	json_object_put(credentials->file);
	g_free(credentials->action);
	g_free(credentials->token);
	g_free(credentials);
}
