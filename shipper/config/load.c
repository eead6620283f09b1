#include "config/load.h"

#include "config/document.h"
#include "config/environment.h"

static constexpr char GOOGLE_ENDPOINT[] = "https://bigquery.googleapis.com";
static constexpr char GOOGLE_GRPC_ENDPOINT[] = "https://bigquerystorage.googleapis.com";

/* BigQuery allows 1,500 load jobs per table per day. */
constexpr int MIN_LOAD_INTERVAL_SECONDS = 60;

/* Messages quote only the flag's name, because its value may be a password. */
static const Option *
find_flag(const char *command, const char *argument, Error *error)
{
	g_autofree char *flag = g_strndup(argument, strcspn(argument, "="));
	const char *name = flag + strspn(flag, "-");
	const char *closest_name = nullptr;

	OPTIONS_EACH (option, config_options)
	{
		closest_name = options_get_closer_name(name, closest_name, option->flag);
		if (name != flag + 2 || !string_equal(option->flag, name))
			continue;
		if (option->commands == nullptr || strstr(option->commands, command) != nullptr)
			return option;
		error_set(error, ERROR_USAGE, "%s is only for %s", flag, option->commands);
		return nullptr;
	}
	error_set(error, ERROR_USAGE, "unknown option %s", flag);
	if (closest_name != nullptr)
		error_set_hint(error, "Did you mean --%s?", closest_name);
	else
		error_set_hint(error, "\"wal2bq %s --help\" lists the options.", command);
	return nullptr;
}

/* Collects the flags as JSON, so that they and the file share one OptionReader per option. */
static bool
collect_flags(const char *command, int argc, char **argv, json_object *flags, GPtrArray *arguments, Error *error)
{
	bool is_after_separator = false;

	for (int i = 0; i < argc; i++)
	{
		const char *argument = argv[i];
		const char *value = strchr(argument, '=');
		const Option *option;

		if (is_after_separator || argument[0] != '-')
		{
			g_ptr_array_add(arguments, argv[i]);
			continue;
		}
		if ((is_after_separator = strcmp(argument, "--") == 0))
			continue;
		if ((option = find_flag(command, argument, error)) == nullptr)
			return false;

		if (value != nullptr && option->argument == nullptr)
			return error_set(error, ERROR_USAGE, "--%s takes no value", option->flag);
		if (value != nullptr)
			value++;
		else if (option->argument != nullptr)
		{
			if (i + 1 == argc || g_str_has_prefix(argv[i + 1], "--"))
				return error_set(error, ERROR_USAGE, "--%s needs a value: %s", option->flag, option->argument);
			value = argv[++i];
		}
		if (option->argument == nullptr)
			json_put_boolean(flags, option->flag, true);
		else if (option->is_repeatable)
			json_push(json_get_member(flags, option->flag) ?: json_put(flags, option->flag, json_object_new_array()),
			          json_object_new_string(value));
		else
			json_put_string(flags, option->flag, value);
	}
	return true;
}

/* A flag overrides a variable, which overrides the file. An overridden value is neither read nor validated. */
static bool
read_environment_and_file(Config *config, json_object *flags, Error *error)
{
	config->path = config->path ?: g_strdup(environment_get_config_path());

	g_autoptr(json_object) file =
	    config->path != nullptr ? document_read_json(config->path, error) : json_object_new_object();

	if (file == nullptr || !environment_read_settings(config, flags, file, error))
		return false;
	OPTIONS_EACH (option, config_options)
		if (option->key != nullptr && option->flag != nullptr && json_get_member(flags, option->flag) != nullptr &&
		    json_get_member(file, option->key) != nullptr)
			json_object_object_del(file, option->key);
	return options_read_object(config_options, file, config, nullptr, error) ||
	       options_prefix_error(error, config->path);
}

char *
config_format_default_changes_dataset(const Config *config)
{
	if (config->dataset != nullptr)
		return g_strdup_printf("%s_changes", config->dataset);
	if (config->dataset_prefix != nullptr)
		return g_strdup_printf("%s_wal2bq_changes", config->dataset_prefix);
	return g_strdup("wal2bq_changes");
}

static void
apply_defaults(Config *config)
{
	if (config->dataset_prefix != nullptr && g_str_has_suffix(config->dataset_prefix, "_"))
		config->dataset_prefix[strlen(config->dataset_prefix) - 1] = '\0';
	config->tables = config->tables ?: g_ptr_array_new();
	config->exclude_tables = config->exclude_tables ?: g_ptr_array_new();
	config->rules = config->rules ?: g_ptr_array_new();
	config->source_secrets.fields = config->source_secrets.fields ?: g_ptr_array_new();
	config->copy_source_secrets.fields = config->copy_source_secrets.fields ?: g_ptr_array_new();
	config->defaults.exclude_columns = g_ptr_array_new();
	config->defaults.hash_columns = g_ptr_array_new();
	config->slot = config->slot ?: g_strdup("wal2bq");
	config->copy_workers = config->copy_workers ?: 2;
	config->min_compaction_rows = 1000;
	config->spool_mb = config->spool_mb ?: 1024;
	config->min_difference_mb = config->min_difference_mb ?: 256;
	config->load_interval = config->load_interval ?: 75;
	config->changes_dataset = config->changes_dataset ?: config_format_default_changes_dataset(config);
	config->endpoint = config->endpoint ?: g_strdup(GOOGLE_ENDPOINT);

	/* Rows meant for an emulator or a regional endpoint must not go to Google's global endpoint. */
	if (config->grpc_endpoint == nullptr && strcmp(config->endpoint, GOOGLE_ENDPOINT) == 0)
		config->grpc_endpoint = g_strdup(GOOGLE_GRPC_ENDPOINT);
}

static bool
has_secret_version(const SourceSecrets *source)
{
	ARRAY_EACH (const Secret, field, source->fields)
		if (field->version != nullptr)
			return true;
	return source->connection.version || source->ca_certificate.version;
}

static bool
uses_secret_manager(const Config *config)
{
	return has_secret_version(&config->source_secrets) || has_secret_version(&config->copy_source_secrets) ||
	       config->hash_key_secret.version;
}

/* Rejects settings that are each valid but contradict each other. The defaults must already be applied. */
static bool
validate_config(const Config *config, Error *error)
{
	bool uses_emulator = g_str_has_prefix(config->endpoint, "http://");

	if (config->dataset != nullptr && config->dataset_prefix != nullptr)
		return options_reject(error, "--dataset and --dataset-prefix exclude each other",
		                      "--dataset puts all tables in one dataset; without it each schema gets its own.");
	if (config->daily_budget > 0 && config->defaults.reservation != nullptr)
		return options_reject(error, "--daily-budget and --reservation exclude each other",
		                      "The budget is for on-demand prices, and a reservation has a fixed price.");
	if (string_equal(config->datastream_views, config->changes_dataset))
		return options_reject(error, "the Datastream views and the changes cannot share a dataset",
		                      "Give --datastream-views another dataset.");
	if (config->fivetran_views != nullptr && (string_equal(config->fivetran_views, config->changes_dataset) ||
	                                          string_equal(config->fivetran_views, config->datastream_views)))
		return options_reject(error,
		                      "the Fivetran views cannot share a dataset with the changes or the Datastream views",
		                      "Give --fivetran-views another dataset.");
	if (config->grpc_endpoint != nullptr && g_str_has_prefix(config->grpc_endpoint, "http://") != uses_emulator)
		return options_reject(error, "--endpoint and --grpc-endpoint must both be https://, or both http://",
		                      "An http:// endpoint is an emulator, and is never sent credentials.");
	if (uses_emulator && config->secret_manager_endpoint == nullptr && uses_secret_manager(config))
		return options_reject(error, "a secret is in Secret Manager, but with an emulator no credentials are loaded",
		                      "Give --secret-manager-endpoint, or read the secret from the environment or a file.");
	if (config->load_interval < MIN_LOAD_INTERVAL_SECONDS && !uses_emulator && config->ca_file == nullptr)
		return options_reject(error,
		                      "a --load-interval under 60s would exceed BigQuery's 1,500 load jobs per table per day",
		                      "For fresher rows, use --transport stream.");
	if (!table_settings_check(config, &config->defaults, error))
		return false;

	/* Which rules match the same table is unknown until the catalog is read, so each is applied to the defaults alone.
	 */
	ARRAY_EACH (const Rule, rule, config->rules)
	{
		g_auto(TableSettings) settings = {};
		g_autofree char *context = g_strdup_printf("the rule for %s", rule->table);

		config_get_default_settings(config, &settings);
		table_settings_apply_rule(&settings, rule);
		if (!table_settings_check(config, &settings, error))
			return options_prefix_error(error, context);
	}
	return true;
}

bool
config_load(Config *config, const char *command, int argc, char **argv, Error *error)
{
	g_autoptr(json_object) flags = json_object_new_object();

	config->arguments = g_ptr_array_new();
	if (!collect_flags(command, argc, argv, flags, config->arguments, error))
		return false;
	OPTIONS_EACH (option, config_options)
	{
		json_object *value = option->flag != nullptr ? json_get_member(flags, option->flag) : nullptr;
		g_autofree char *context = g_strconcat("--", option->flag, nullptr);

		if (value != nullptr && !option->read(option, value, (char *) config + option->offset, error))
			return options_prefix_error(error, context);
	}
	if (!read_environment_and_file(config, flags, error))
		return false;
	config->no_copy_flag = json_get_boolean(flags, "no-copy");
	apply_defaults(config);
	return validate_config(config, error);
}

bool
config_require_project(const Config *config, Error *error)
{
	return config->project != nullptr ||
	       options_reject(error, "no project is named", "Give --project ID, or --config FILE with a \"project\".");
}

bool
config_require_transport(const Config *config, Error *error)
{
	return config->grpc_endpoint != nullptr || config->load_only ||
	       options_reject(error,
	                      "--endpoint is given without --grpc-endpoint, so the Storage Write API has no endpoint",
	                      "Give --grpc-endpoint too, or --transport load.");
}

bool
config_require_tables(const Config *config, Error *error)
{
	return config->tables->len > 0 || config->publication != nullptr ||
	       options_reject(error, "no tables are selected",
	                      "Give --table PATTERN (such as 'public.*', or '*' for all) or --publication NAME.");
}
