#include "commands/secrets.h"

#include "common/log.h"
#include "config/options.h"
#include "login/secret_value.h"
#include "login/source_login.h"

bool
secrets_resolve_source(Config *config, Error *error)
{
	config->source_login = source_login_open(config, error);
	return config->source_login != nullptr;
}

bool
secrets_resolve_copy_source(Config *config, Error *error)
{
	if (!source_secrets_are_set(&config->copy_source_secrets))
		return true;

	Config *standby = g_memdup2(config, sizeof(Config));

	standby->source_secrets = config->copy_source_secrets;
	standby->is_copy_source = true;
	config->copy_source = standby;
	return secrets_resolve_source(standby, error) || options_prefix_error(error, "--copy-source");
}

bool
secrets_resolve_hash_key(Config *config, Error *error)
{
	if (!secret_read_value(config, &config->hash_key_secret, "hash_key", &config->hash_key, error))
		return false;
	log_register_secret(config->hash_key);
	return true;
}
