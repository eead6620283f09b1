#include "login/secret_value.h"

#include "common/log.h"
#include "config/document.h"
#include "config/options.h"
#include "google/secret.h"

static char *
fetch_value(const Config *config, const Secret *secret, Error *error)
{
	g_auto(Buffer) content = {};

	if (secret->version != nullptr)
		return secret_manager_read(config, secret->version, error);
	if (secret->variable != nullptr && getenv(secret->variable) != nullptr)
		return g_strdup(getenv(secret->variable));
	if (secret->variable != nullptr)
		error_set(error, ERROR_USAGE, "the environment variable %s is not set", secret->variable);
	else if (document_read_text(secret->file, &content, error))
		return g_strdup(buffer_text(&content));
	return nullptr;
}

bool
secret_read_value(const Config *config, const Secret *secret, const char *name, char **value, Error *error)
{
	size_t len;

	if (secret->text != nullptr)
		*value = g_strdup(secret->text);
	if (secret->text != nullptr || !secret_is_set(secret))
		return true;
	if ((*value = fetch_value(config, secret, error)) == nullptr)
		return options_prefix_error(error, name);

	/* Editors and echo add a line break. A hash key must be the same wherever it is stored. */
	for (len = strlen(*value); len > 0 && strchr("\r\n", (*value)[len - 1]) != nullptr; len--)
		(*value)[len - 1] = '\0';
	if (len == 0)
		return error_set(error, ERROR_USAGE, "%s: %s is empty", name, secret->variable ?: secret->file ?: secret->version);
	log_register_secret(*value);
	return true;
}
