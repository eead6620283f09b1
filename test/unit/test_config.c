/* The values of loaded settings. test/cli covers the rejected ones. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/log.h"
#include "config/load.h"
#include "commands/secrets.h"
#include "login/source_login.h"

/* A Config is never freed; this keeps each reachable for the leak checker. */
static Config configs[16];
static int config_count;

#define LOAD(text, ...) load_config(text, (char *[]){"--config", nullptr, __VA_ARGS__})

static Config *
load_config(const char *text, char **arguments)
{
	Config *config = &configs[config_count++];
	int file = memfd_create("config", 0);
	int argument_count = 0;
	char path[32];
	Error error;

	dprintf(file, "%s", text);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	arguments[1] = path;
	while (arguments[argument_count] != nullptr)
		argument_count++;
	if (!config_load(config, "run", argument_count, arguments, &error))
	{
		log_error_value(LOG_LEVEL_ERROR, &error);
		abort();
	}
	return config;
}

/* expected is the strings of array, separated by spaces. */
static bool
array_equals(const GPtrArray *array, const char *expected)
{
	g_auto(Buffer) joined = {};

	assert(array != nullptr);
	ARRAY_EACH (const char, item, array)
		buffer_printf(&joined, "%s%s", joined.len ? " " : "", item);
	return string_equal(buffer_text(&joined), expected);
}

static void
test_defaults()
{
	const Config *config = LOAD("{}", nullptr);

	assert(string_equal(config->slot, "wal2bq") && config->decoder == DECODER_UNSET);
	assert(config->copy_workers == 2 && config->load_interval == 75 && !config->load_only);
	assert(config->defaults.mode == MODE_MERGE && config->defaults.freshness == 0);
	assert(string_equal(config->changes_dataset, "wal2bq_changes") && config->metrics == nullptr);
	assert(string_equal(config->grpc_endpoint, "https://bigquerystorage.googleapis.com"));
	assert(config->tables->len == 0 && config->exclude_tables->len == 0 && config->rules->len == 0);
	assert(config->source_auth == SOURCE_AUTH_PASSWORD && config->source_secrets.fields->len == 0 &&
	       config->arguments->len == 0);
	assert(config->defaults.exclude_columns->len == 0 && config->defaults.hash_columns->len == 0);

	assert(string_equal(LOAD("{\"dataset\": \"shop\"}", nullptr)->changes_dataset, "shop_changes"));
	assert(string_equal(LOAD("{\"dataset_prefix\": \"pg_\"}", nullptr)->changes_dataset, "pg_wal2bq_changes"));
}

static void
test_a_custom_endpoint_has_no_default_grpc_endpoint()
{
	const Config *config = LOAD("{\"endpoint\": \"http://127.0.0.1:9050/\"}", nullptr);

	assert(string_equal(config->endpoint, "http://127.0.0.1:9050") && config->grpc_endpoint == nullptr);
	assert(LOAD("{\"endpoint\": \"https://bigquery.eu.rep.googleapis.com\"}", nullptr)->grpc_endpoint == nullptr);
}

static void
test_flags_override_the_file()
{
	const Config *config = LOAD("{\"tables\": [\"a.*\"], \"slot\": \"file\", \"mode\": \"append\", \"metrics\": 9477,"
	                            " \"decoder\": \"pgoutput\", \"transport\": \"load\", \"freshness\": \"1h30m\"}",
	                            "--table", "b.*", "--slot=flag", "word", "--table=c.d", "--once", "--load-interval",
	                            "1.5m", "--", "--word", nullptr);

	assert(array_equals(config->tables, "b.* c.d") && string_equal(config->slot, "flag"));
	assert(array_equals(config->arguments, "word --word") && config->once && config->load_interval == 90);
	assert(config->defaults.mode == MODE_APPEND && config->defaults.freshness == 5400);
	assert(config->decoder == DECODER_PGOUTPUT && config->load_only && string_equal(config->metrics, "9477"));
}

static void
test_comments_and_trailing_commas()
{
	const Config *config = LOAD("\xEF\xBB\xBF// \"slot\": {\r\n{ /* \"slot\": \"x\" */\r\n"
	                            "  \"slot\": \"a\", // it's \"slot\": }\r\n"
	                            "  \"tables\": [\"s.//t\", \"\\\"slot\\\":\",],\r\n"
	                            "}\r\n// the end",
	                            nullptr);

	assert(string_equal(config->slot, "a") && array_equals(config->tables, "s.//t \"slot\":"));
}

static void
test_rules_apply_in_order()
{
	const Config *config = LOAD(
	    "{\"freshness\": \"5m\", \"no_copy\": true, \"hash_key\": \"k\", \"rules\": ["
	    " {\"table\": \"public.*\", \"mode\": \"upsert\", \"exclude_columns\": [\"a\"], \"cluster\": [\"x\", \"y\"]},"
	    " {\"table\": \"event\", \"freshness\": \"auto\", \"no_copy\": false, \"exclude_columns\": [\"b\", \"a\"],"
	    "  \"hash_columns\": [\"h\"], \"partition\": {\"column\": \"at\", \"by\": \"month\", \"expiry_days\": 7}},"
	    " {\"table\": \"public.event\", \"mode\": \"merge\", \"exclude_columns\": [], \"cluster\": []},"
	    " {\"table\": \"big\", \"partition\": {\"column\": \"id\", \"start\": -10, \"end\": \"9007199254740993\","
	    "  \"interval\": 1000000000000}},"
	    " {\"table\": \"flat\", \"partition\": \"none\"}]}",
	    nullptr);
	TableSettings table;

	config_get_table_settings(config, "public", "event", &table);
	assert(table.mode == MODE_MERGE && table.freshness == 0 && !table.no_copy && table.cluster->len == 0);
	assert(array_equals(table.exclude_columns, "a b") && array_equals(table.hash_columns, "h"));
	assert(table.partitioning.by == PARTITION_TIME && string_equal(table.partitioning.unit, "MONTH"));
	assert(table.partitioning.expiry_days == 7);
	table_settings_clear(&table);

	config_get_table_settings(config, "public", "big", &table);
	assert(table.mode == MODE_UPSERT && table.freshness == 300 && table.no_copy && array_equals(table.cluster, "x y"));
	assert(table.partitioning.by == PARTITION_RANGE && table.partitioning.start == -10);
	assert(table.partitioning.end == 9007199254740993);
	table_settings_clear(&table);

	config_get_table_settings(config, "other", "flat", &table);
	assert(table.partitioning.by == PARTITION_NONE && table.cluster == nullptr && table.exclude_columns->len == 0);
	table_settings_clear(&table);
}

static void
test_secrets_are_resolved_and_masked()
{
	Config *config =
	    LOAD("{\"source\": {\"connection\": \"password='o p'\", \"port\": 5433, \"user\": {\"env\": \"WHO\"}},"
	         " \"hash_key\": {\"env\": \"KEY\"}}",
	         nullptr);
	g_auto(Buffer) masked = {};
	Error error;

	setenv("WHO", "ann", true);
	setenv("KEY", "0123456789abcdef\r\n", true);
	assert(secrets_resolve_source(config, &error) && secrets_resolve_hash_key(config, &error));

	g_autoptr(SourceParameters) parameters = source_login_get_parameters(config->source_login);

	assert(string_equal(config->hash_key, "0123456789abcdef") && parameters->fields->len == 2);
	assert(string_equal(((Label *) parameters->fields->pdata[0])->value, "5433"));

	log_mask_secrets(&masked, "o p: \"ann\" cannot use 5433 with x0123456789abcdef");
	assert(string_equal(buffer_text(&masked), "***: \"***\" cannot use 5433 with x***"));

	error_set(&error, ERROR_DENIED, "user ann");
	error_set_hint(&error, "Not o p.");
	log_mask_error(&error);
	assert(error.kind == ERROR_DENIED && string_equal(error.message, "user ***") &&
	       string_equal(error.hint, "Not ***."));
}

int
main()
{
	test_defaults();
	test_a_custom_endpoint_has_no_default_grpc_endpoint();
	test_flags_override_the_file();
	test_comments_and_trailing_commas();
	test_rules_apply_in_order();
	test_secrets_are_resolved_and_masked();
	return 0;
}
