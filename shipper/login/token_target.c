#include "login/token_target.h"

#include "common/loopback.h"
#include "config/options.h"

/* libpq's other modes fall back to an unencrypted connection. */
static const char *const encrypted_modes[] = {"require", "verify-ca", "verify-full", nullptr};

void
token_target_clear(TokenTarget *target)
{
	g_free(target->host);
	g_free(target->port);
	g_free(target->user);
	g_free(target->sslmode);
}

/* A host that starts with / or @ is a Unix socket. */
static bool
is_local_host(const char *host)
{
	return host[0] == '/' || host[0] == '@' || host_is_loopback(host);
}

static bool
choose_sslmode(TokenTarget *target, const char *hostaddr, Error *error)
{
	bool is_local = hostaddr[0] != '\0' ? host_is_loopback(hostaddr) : is_local_host(target->host);

	/* A remote host with a loopback hostaddr is a tunnel, whose far end needs TLS as well. */
	if (target->sslmode[0] == '\0' && !(is_local && is_local_host(target->host)))
		string_assign(&target->sslmode, "verify-full");
	if (is_local || g_strv_contains(encrypted_modes, target->sslmode))
		return true;
	error_set(error, ERROR_USAGE, "--source-auth sends no token to a remote host with sslmode=%s", target->sslmode);
	return error_set_hint(error, "Set sslmode=verify-full or verify-ca in --source, with sslrootcert.");
}

bool
token_target_resolve(TokenTarget *target, const SourceParameters *parameters, const ServerAddress *address,
                     Error *error)
{
	g_autofree char *service = source_parameters_get_value(parameters, "service", "PGSERVICE");
	g_autofree char *hostaddr = source_parameters_get_value(parameters, "hostaddr", "PGHOSTADDR");

	*target = (TokenTarget){.host = source_parameters_get_value(parameters, "host", "PGHOST"),
	                        .port = source_parameters_get_value(parameters, "port", "PGPORT"),
	                        .user = source_parameters_get_value(parameters, "user", "PGUSER"),
	                        .sslmode = source_parameters_get_value(parameters, "sslmode", "PGSSLMODE")};

	/* Only libpq reads a service file, which could redirect the token with a hostaddr. */
	if (service[0] != '\0')
		return options_reject(error, "--source-auth cannot be used with a libpq service",
		                      "Remove service from --source, unset PGSERVICE, and give host and user in --source.");
	if (target->host[0] == '\0' || target->user[0] == '\0' || strchr(target->host, ',') != nullptr ||
	    strchr(hostaddr, ',') != nullptr)
		return options_reject(error, "--source-auth needs exactly one host, and a user",
		                      "Write --source \"host=ENDPOINT dbname=NAME user=USER\".");
	if (address != nullptr)
	{
		string_assign(&target->host, address->host);
		string_assign(&target->port, address->port);
	}
	if (target->port[0] == '\0')
		string_assign(&target->port, "5432");
	return choose_sslmode(target, address != nullptr && address->hostaddr[0] != '\0' ? address->hostaddr : hostaddr,
	                      error);
}
