#include "config/config_options.h"

#include "config/values.h"

static const Syntax prefix_syntax = {"^_*[A-Za-z0-9][A-Za-z0-9_]*$", "A prefix has letters, digits and _.", 900};
static const Syntax slot_syntax = {"^[a-z0-9_]+$", "A slot's name has at most 63 lower-case letters, digits and _.",
                                   63};
static const Syntax publication_syntax = {"^.+$", "A publication's name has at most 63 bytes.", 63};
static const Syntax project_syntax = {"^([a-z0-9.-]{1,63}:)?[a-z0-9][a-z0-9-]{0,62}$",
                                      "Give the project's ID, which has lower-case letters, digits and hyphens."};
static const Syntax location_syntax = {"^[A-Za-z][A-Za-z0-9-]{1,62}$", "A location looks like EU, US or europe-west1."};
static const Syntax kms_syntax = {"^projects/[^/ ]+/locations/[^/ ]+/keyRings/[^/ ]+/cryptoKeys/[^/ ]+$",
                                  "Write projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY."};
static const Syntax reservation_syntax = {"^projects/[^/ ]+/locations/[^/ ]+/reservations/[^/ ]+$",
                                          "Write projects/PROJECT/locations/LOCATION/reservations/NAME."};
static const Syntax dollars_syntax = {"^(0*[1-9][0-9]{0,8}(\\.[0-9]+)?|0*\\.[0-9]{0,3}[1-9][0-9]*)$",
                                      "Give US dollars as a number above zero, such as 5 or 0.50."};
static const Syntax account_syntax = {"^[A-Za-z0-9._-]+@[A-Za-z0-9.-]+$",
                                      "Give the service account's address: NAME@PROJECT.iam.gserviceaccount.com."};

#define HOST "([A-Za-z0-9._-]+|\\[[0-9A-Fa-f:.]+\\])"
#define PORT "([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
static const Syntax endpoint_syntax = {"^https?://" HOST "(:" PORT ")?/?$",
                                       "Write https://HOST[:PORT], or http://HOST:PORT for an emulator, with no path."};
static const Syntax address_syntax = {"^(" HOST ":)?" PORT "$",
                                      "Write PORT for loopback only, or HOST:PORT, such as 0.0.0.0:9477."};

static bool
read_endpoint(const Option *option, json_object *value, void *field, Error *error)
{
	char **url = field;

	if (!value_read_string(option, value, url, error))
		return false;
	if (g_str_has_suffix(*url, "/"))
		(*url)[strlen(*url) - 1] = '\0';
	return true;
}

static bool
read_address(const Option *option, json_object *value, void *field, Error *error)
{
	if (!json_object_is_type(value, json_type_int))
		return value_read_string(option, value, field, error);
	*(char **) field = g_strdup(json_object_get_string(value));
	return syntax_check(option->syntax, *(char **) field, error);
}

static bool
read_dollars(const Option *, json_object *value, void *field, Error *error)
{
	const char *text = json_object_get_string(value) ?: "null";

	*(double *) field = g_ascii_strtod(text, nullptr);
	return syntax_check(&dollars_syntax, text, error);
}

#define FIELD(member) OPTION_FIELD(Config, member)
static const Syntax source_name_syntax = {"^[a-z0-9_]+$",
                                          "A source's name has at most 40 lower-case letters, digits and _.", 40};

#define STRING(member) value_read_string, FIELD(member)
#define BOOLEAN(member) value_read_boolean, FIELD(member)

const Option config_options[] = {
    {nullptr, "config", STRING(path), "FILE", "read settings from a JSON file; flags override it"},
    {"source", "source", value_read_source, FIELD(source_secrets), "CONNINFO",
     "libpq string or URI; PG* variables and .pgpass work"},
    {"source_auth", "source-auth", value_read_choice, FIELD(source_auth), "password|rds-iam|cloudsql-iam",
     "how to log in (default password)"},
    {"tables", "table", value_read_patterns, FIELD(tables), "PATTERN",
     "tables to replicate, such as 'public.*'; may repeat", .is_repeatable = true},
    {"exclude_tables", "exclude-table", value_read_patterns, FIELD(exclude_tables), "PATTERN",
     "tables to exclude; may repeat", .is_repeatable = true},
    {"publication", "publication", STRING(publication), "NAME", "replicate this publication's tables",
     &publication_syntax},
    {"slot", "slot", STRING(slot), "NAME", "replication slot (default wal2bq)", &slot_syntax},
    {"decoder", "decoder", value_read_choice, FIELD(decoder), "wal2bq|pgoutput",
     "pgoutput is for servers without the plugin", .min = DECODER_PLUGIN},
    {"copy_workers", "copy-workers", value_read_integer, FIELD(copy_workers), "N",
     "connections that copy existing rows (default 2)", .min = 1, .max = 64},
    {"copy_rate", "copy-rate", value_read_rate, FIELD(copy_rate), "RATE",
     "most that copies may read, such as 20MB/s (default no limit)"},
    {"copy_window", "copy-window", value_read_window, FIELD(copy_window), "HH:MM-HH:MM",
     "copy only between these times, in UTC (default always)"},
    {"copy_source", "copy-source", value_read_source, FIELD(copy_source_secrets), "CONNINFO",
     "a physical standby that copies read from (default --source)"},
    {"verify_interval", "verify-interval", value_read_duration, FIELD(verify_interval), "DURATION",
     "verify and repair each table this often, such as 7d (default never)"},
    {"min_difference_mb", "min-difference-mb", value_read_integer, FIELD(min_difference_mb), "N",
     "larger tables recover from a gap by difference (default 256)", .min = 1, .max = 1 << 30},
    {"spool_mb", "spool-mb", value_read_integer, FIELD(spool_mb), "N",
     "megabytes in $TMPDIR for changes, and again for copies (default 1024)", .min = 1, .max = 1 << 20},
    {"no_copy", "no-copy", BOOLEAN(defaults.no_copy), nullptr, "ship changes only, not the existing rows"},
    {"allow_unlimited_wal", "allow-unlimited-wal", BOOLEAN(allow_unlimited_wal), nullptr,
     "create a slot even if max_slot_wal_keep_size is not set"},
    {"hash_key", nullptr, value_read_secret, FIELD(hash_key_secret)},

    {"project", "project", STRING(project), "ID", "Google Cloud project", &project_syntax},
    {"location", "location", STRING(location), "LOCATION", "where to create datasets, such as EU", &location_syntax},
    {"dataset", "dataset", STRING(dataset), "NAME", "one dataset for all replicas (default one per schema)",
     &dataset_syntax},
    {"dataset_prefix", "dataset-prefix", STRING(dataset_prefix), "PREFIX", "name each schema's dataset PREFIX_SCHEMA",
     &prefix_syntax},
    {"changes_dataset", "changes-dataset", STRING(changes_dataset), "NAME", "dataset for logs, views and state",
     &dataset_syntax},
    {"mode", "mode", value_read_choice, FIELD(defaults.mode), MODE_CHOICES,
     "how replicas are maintained (default merge)"},
    {"freshness", "freshness", value_read_freshness, FIELD(defaults.freshness), "auto|DURATION",
     "maximum staleness of a replica, such as 15m (default auto)"},
    {"daily_budget", "daily-budget", read_dollars, FIELD(daily_budget), "USD",
     "most that all merges may cost in a day (default no limit)"},
    {"reservation", "reservation", STRING(defaults.reservation), "NAME", "run queries on this reservation's slots",
     &reservation_syntax},
    {"transport", "transport", value_read_choice, FIELD(load_only), "stream|load",
     "Storage Write API (default), or free load jobs only"},
    {"load_interval", "load-interval", value_read_duration, FIELD(load_interval), "DURATION",
     "interval between a table's load jobs (default 75s)"},
    {"log_retention_days", "log-retention-days", value_read_integer, FIELD(defaults.log_retention_days), "N",
     "drop row versions that ended before this (default never)", .max = MAX_RETENTION_DAYS},
    {"replace_existing_rows", "replace-existing-rows", BOOLEAN(defaults.replace_existing_rows), nullptr,
     "let a copy remove rows that wal2bq did not write"},
    {"source_name", "source-name", STRING(source_name), "NAME", "this database's name in unions that others feed too",
     &source_name_syntax},
    {"datastream_views", "datastream-views", STRING(datastream_views), "DATASET",
     "add Datastream-compatible views to this dataset", &dataset_syntax},
    {"fivetran_views", "fivetran-views", STRING(fivetran_views), "DATASET",
     "add Fivetran-compatible views to this dataset", &dataset_syntax},
    {"kms_key", "kms-key", STRING(kms_key), "NAME", "Cloud KMS key for everything stored", &kms_syntax},
    {"labels", nullptr, value_read_labels, FIELD(defaults.labels)},
    {"rules", nullptr, value_read_rules, FIELD(rules)},

    {"credentials", "credentials", STRING(credentials), "FILE", "use this, not Application Default Credentials"},
    {"impersonate", "impersonate", STRING(impersonate), "ACCOUNT", "act as this service account", &account_syntax},
    {"endpoint", "endpoint", read_endpoint, FIELD(endpoint), "URL", "BigQuery's REST API; http:// is an emulator",
     &endpoint_syntax},
    {"grpc_endpoint", "grpc-endpoint", read_endpoint, FIELD(grpc_endpoint), "URL", "the Storage Write API",
     &endpoint_syntax},
    {"secret_manager_endpoint", "secret-manager-endpoint", read_endpoint, FIELD(secret_manager_endpoint), "URL",
     "Secret Manager's API", &endpoint_syntax},
    {"ca_file", "ca-file", STRING(ca_file), "FILE", "certificates to trust for the endpoints"},

    {"metrics", "metrics", read_address, FIELD(metrics), "[HOST:]PORT",
     "serve /metrics, /healthz and /livez (default host 127.0.0.1)", &address_syntax},
    {"log_format", "log-format", value_read_choice, FIELD(log_json), "text|json", "how to log (default text)"},
    {"verbose", "verbose", BOOLEAN(verbose), nullptr, "log every step"},

    {nullptr, "once", BOOLEAN(once), nullptr, "catch up, merge and exit", .commands = "run"},
    {nullptr, "all", BOOLEAN(all), nullptr, "copy every table again", .commands = "resync"},
    {nullptr, "where", STRING(where), "SQL", "replace only the rows that meet this condition", .commands = "resync"},
    {nullptr, "adopt-slot", BOOLEAN(adopt_slot), nullptr, "accept a slot that this destination has no record of",
     .commands = "run, check, resync and drop"},
    {nullptr, "json", BOOLEAN(json), nullptr, "print JSON", .commands = "status and verify"},
    {nullptr, "watch", BOOLEAN(watch), nullptr, "refresh every 10 seconds, until interrupted", .commands = "status"},
    {nullptr, "repair", BOOLEAN(repair), nullptr, "replace the rows that differ", .commands = "verify"},
    {nullptr, "key", STRING(key), "JSON", "the row's key columns, such as '{\"id\": 7}'", .commands = "erase"},
    {},
};
