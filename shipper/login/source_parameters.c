#include "login/source_parameters.h"

#include <errno.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/log.h"
#include "config/options.h"
#include "login/secret_value.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PQconninfoOption, PQconninfoFree)

/* A @ or / in a URI's password makes libpq parse the rest of it as the host or port, and quote that in its errors. */
static bool
has_misparsed_password(const PQconninfoOption *option)
{
	if (strcmp(option->keyword, "port") == 0)
		return option->val[strspn(option->val, "0123456789,")] != '\0';
	return strcmp(option->keyword, "host") == 0 && option->val[0] != '/' && strchr(option->val, '@') > option->val;
}

/* The same mistake can also put the rest of the password in the database name. */
static bool
has_at_sign_in_path(const char *connection)
{
	const char *authority = g_str_has_prefix(connection, "postgres") ? strstr(connection, "://") : nullptr;
	const char *path = authority != nullptr ? strchr(authority + strlen("://"), '/') : nullptr;

	return path != nullptr && path[strcspn(path, "@?")] == '@';
}

/* Registers the passwords in the connection string for masking, and sets *has_sslmode if it has that keyword. */
static bool
inspect_connection(const char *connection, bool *has_sslmode, Error *error)
{
	/* libpq reads anything else as a database name. */
	if (connection == nullptr || strpbrk(connection, "=:") == nullptr)
		return true;

	g_autoptr(PQconninfoOption) options = PQconninfoParse(connection, nullptr);
	bool ok = options != nullptr && !has_at_sign_in_path(connection);

	for (const PQconninfoOption *option = options; ok && option->keyword != nullptr; option++)
	{
		if (option->val == nullptr)
			continue;
		*has_sslmode |= string_equal(option->keyword, "sslmode");
		if (strstr(option->keyword, "password") != nullptr)
			log_register_secret(option->val);
		ok = !has_misparsed_password(option);
	}
	if (ok)
		return true;
	error_set(error, ERROR_USAGE, "the source is not a libpq connection string (not shown: it may hold a password)");
	return error_set_hint(error,
	                      "Write \"host=HOST port=5432 dbname=NAME user=USER\", with a value that has spaces in single "
	                      "quotes, or postgresql://USER:PASSWORD@HOST/NAME with the password percent-encoded.");
}

/* libpq takes certificates only by path, and an anonymous file keeps this one off the disk. */
static bool
add_ca_certificate(SourceParameters *parameters, bool has_sslmode, Error *error)
{
	const char *pem = parameters->ca_certificate;

	if (strstr(pem, "-----BEGIN CERTIFICATE-----") == nullptr)
	{
		error_set(error, ERROR_USAGE, "source: ca_certificate is not a certificate in PEM form");
		return error_set_hint(error, "For a file, write \"ca_certificate\": {\"file\": PATH}.");
	}
	if ((parameters->ca_descriptor = memfd_create("ca_certificate", MFD_CLOEXEC)) < 0 ||
	    dprintf(parameters->ca_descriptor, "%s\n", pem) < 0)
		return error_set(error, ERROR_RETRY, "could not store the CA certificate in memory: %s", strerror(errno));

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", parameters->ca_descriptor);

	g_ptr_array_add(parameters->fields, label_new("sslrootcert", path));

	/* libpq's own default would fall back to plain text when the certificate does not match. */
	if (!has_sslmode)
		g_ptr_array_add(parameters->fields, label_new("sslmode", "verify-full"));
	return true;
}

static bool
read_secrets(const Config *config, SourceParameters *parameters, Error *error)
{
	const SourceSecrets *secrets = &config->source_secrets;
	bool has_sslmode = false;

	log_register_secret(getenv("PGPASSWORD"));
	if (!secret_read_value(config, &secrets->connection, "source", &parameters->connection, error) ||
	    !inspect_connection(parameters->connection, &has_sslmode, error))
		return false;
	ARRAY_EACH (const Secret, secret, secrets->fields)
	{
		Label *field = label_new(secret->keyword, nullptr);

		g_ptr_array_add(parameters->fields, field);
		if (!secret_read_value(config, secret, secret->keyword, &field->value, error))
			return options_prefix_error(error, "source");
		if (strstr(field->key, "password") != nullptr)
			log_register_secret(field->value);
		has_sslmode |= string_equal(field->key, "sslmode");
	}
	return secret_read_value(config, &secrets->ca_certificate, "source: ca_certificate", &parameters->ca_certificate,
	                         error) &&
	       (parameters->ca_certificate == nullptr || add_ca_certificate(parameters, has_sslmode, error));
}

SourceParameters *
source_parameters_read(const Config *config, Error *error)
{
	g_autoptr(SourceParameters) parameters = g_atomic_rc_box_new(SourceParameters);

	*parameters = (SourceParameters){.fields = g_ptr_array_new_with_free_func(label_free), .ca_descriptor = -1};
	return read_secrets(config, parameters, error) ? g_steal_pointer(&parameters) : nullptr;
}

SourceParameters *
source_parameters_ref(SourceParameters *parameters)
{
	return g_atomic_rc_box_acquire(parameters);
}

static void
clear_parameters(void *data)
{
	SourceParameters *parameters = data;

	g_free(parameters->connection);
	g_ptr_array_unref(parameters->fields);
	g_free(parameters->ca_certificate);
	if (parameters->ca_descriptor >= 0)
		close(parameters->ca_descriptor);
}

void
source_parameters_unref(SourceParameters *parameters)
{
	if (parameters != nullptr)
		g_atomic_rc_box_release_full(parameters, clear_parameters);
}

bool
source_parameters_equal(const SourceParameters *a, const SourceParameters *b)
{
	if (g_strcmp0(a->connection, b->connection) != 0 || g_strcmp0(a->ca_certificate, b->ca_certificate) != 0)
		return false;
	for (unsigned i = 0; i < a->fields->len; i++)
	{
		const Label *field = a->fields->pdata[i];
		const Label *other_field = b->fields->pdata[i];

		/* The path of the certificate's anonymous file differs with each read. */
		if (!(a->ca_certificate != nullptr && string_equal(field->key, "sslrootcert")) &&
		    g_strcmp0(field->value, other_field->value) != 0)
			return false;
	}
	return true;
}

/* libpq reads any other string as a database name. */
static bool
is_connection_string(const char *string)
{
	return string != nullptr && (strchr(string, '=') != nullptr || strstr(string, "://") != nullptr);
}

static const char *
find_option(const PQconninfoOption *options, const char *keyword)
{
	for (; options != nullptr && options->keyword != nullptr; options++)
		if (strcmp(options->keyword, keyword) == 0)
			return options->val;
	return nullptr;
}

char *
source_parameters_get_value(const SourceParameters *parameters, const char *keyword, const char *variable)
{
	g_autoptr(PQconninfoOption) options =
	    is_connection_string(parameters->connection) ? PQconninfoParse(parameters->connection, nullptr) : nullptr;
	const char *value = find_option(options, keyword);

	/* libpq ignores a keyword whose value is empty. */
	ARRAY_EACH (const Label, field, parameters->fields)
		if (strcmp(field->key, keyword) == 0 && field->value[0] != '\0')
			value = field->value;
	return g_strdup((value == nullptr && variable != nullptr ? getenv(variable) : value) ?: "");
}
