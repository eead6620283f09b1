/* wal2bq import-datastream: translates a stream into a configuration with its own slot and datasets. */
#include <stdio.h>

#include "commands/commands.h"
#include "config/load.h"
#include "destination/resource.h"
#include "format/pattern.h"
#include "interop/datastream_files.h"

constexpr int MAX_COPY_WORKERS = 8;

typedef struct Import
{
	const Config *flags;
	json_object *stream; /* as datastream_read_files gives it */
	json_object *config;
	json_object *rules; /* by table pattern */
} Import;

/* As in Datastream, a * in a name is a wildcard. */
static void
add_name(Buffer *pattern, const char *name)
{
	g_autofree char *copy = g_strdup(name);
	char *rest = copy;

	if (name[0] == ' ' || strchr(name, '\0')[-1] == ' ')
		log_warning("the name \"%s\" starts or ends with a space, and matches only a name that does too", name);
	while (rest != nullptr)
	{
		pattern_add_name(pattern, strsep(&rest, "*"));
		buffer_add_text(pattern, rest != nullptr ? "*" : "");
	}
}

/* From the members "schema" and "table". Without a table, the pattern matches the entire schema. */
static char *
make_table_pattern(json_object *schema, json_object *table)
{
	Buffer pattern = {};

	add_name(&pattern, json_get_string(schema, "schema"));
	buffer_add_char(&pattern, '.');
	add_name(&pattern, json_get_string(table, "table") ?: "*");
	return buffer_text(&pattern);
}

static json_object *
get_rule(Import *import, const char *pattern)
{
	json_object *rule = json_get_member(import->rules, pattern);

	if (rule == nullptr)
		json_put_string(rule = json_put(import->rules, pattern, json_object_new_object()), "table", pattern);
	return rule;
}

/* Creates the array if it is missing. */
static void
push_item(json_object *object, const char *array_name, json_object *item)
{
	json_push(json_get_member(object, array_name) ?: json_put(object, array_name, json_object_new_array()), item);
}

static void
push_columns(Import *import, const char *pattern, const char *array_name, json_object *columns)
{
	JSON_ARRAY_EACH (column, columns)
		push_item(get_rule(import, pattern), array_name, json_object_get(json_get_member(column, "column")));
}

/* Called for each listed table, and for each schema that lists none. An empty columns means the entire table. */
typedef void ObjectVisitor(Import *import, const char *pattern, json_object *columns);

static void
visit_objects(Import *import, json_object *objects, ObjectVisitor *visit)
{
	JSON_ARRAY_EACH (schema, json_get_member(objects, "postgresqlSchemas"))
	{
		json_object *tables = json_get_member(schema, "postgresqlTables");

		for (int t = 0; t == 0 || t < json_get_length(tables); t++)
		{
			json_object *table = json_get_item(tables, t);
			g_autofree char *pattern = make_table_pattern(schema, table);

			visit(import, pattern, json_get_member(table, "postgresqlColumns"));
		}
	}
}

static void
include_object(Import *import, const char *pattern, json_object *columns)
{
	push_item(import->config, "tables", json_object_new_string(pattern));
	push_columns(import, pattern, "include_columns", columns);
}

static void
exclude_object(Import *import, const char *pattern, json_object *columns)
{
	if (json_get_length(columns) == 0)
		push_item(import->config, "exclude_tables", json_object_new_string(pattern));
	push_columns(import, pattern, "exclude_columns", columns);
}

static void
skip_backfill(Import *import, const char *pattern, json_object *columns)
{
	if (json_get_length(columns) == 0)
		json_put_boolean(get_rule(import, pattern), "no_copy", true);
	else
		log_warning("the columns of %s excluded from the backfill are not carried over: a copy reads complete rows",
		            pattern);
}

/* Writes a secret in the form in which it was given, without reading it. Omits an unset one. */
static void
put_secret(json_object *object, const char *key, const Secret *secret)
{
	const char *kind = secret->variable != nullptr ? "env" : secret->file != nullptr ? "file" : "secret_manager";
	const char *reference = secret->variable ?: secret->file ?: secret->version;

	if (reference != nullptr)
		json_put_string(json_put(object, key, json_object_new_object()), kind, reference);
	else
		json_put_string(object, key, secret->text);
}

static void
put_source(json_object *config, const SourceSecrets *secrets)
{
	g_autoptr(json_object) source = json_object_new_object();

	put_secret(source, "connection", &secrets->connection);
	put_secret(source, "ca_certificate", &secrets->ca_certificate);
	ARRAY_EACH (const Secret, field, secrets->fields)
		put_secret(source, field->keyword, field);

	json_object *connection = json_object_object_length(source) == 1 ? json_get_member(source, "connection") : nullptr;

	json_put(config, "source", json_object_get(connection ?: source));
}

static void
import_connection(Import *import, json_object *profile)
{
	json_object *ssl = json_get_member(profile, "sslConfig");
	json_object *verification =
	    json_get_member(ssl, "serverVerification") ?: json_get_member(ssl, "serverAndClientVerification");
	const char *password = json_get_string(profile, "secretManagerStoredPassword");

	if (source_secrets_are_set(&import->flags->source_secrets))
	{
		put_source(import->config, &import->flags->source_secrets);
		if (profile != nullptr)
			log_warning("--source replaces the connection profile, including its password and TLS settings");
		return;
	}
	if (profile == nullptr)
	{
		log_warning("the connection is not in these files: give --source, or import the connection profile too");
		return;
	}

	json_object *source = json_put(import->config, "source", json_object_new_object());

	json_put_string(source, "host", json_get_string(profile, "hostname"));
	if (json_get_integer(profile, "port") != 0)
		json_put_integer(source, "port", json_get_integer(profile, "port"));
	json_put_string(source, "dbname", json_get_string(profile, "database"));
	json_put_string(source, "user", json_get_string(profile, "username"));
	if (password != nullptr)
		json_put_string(json_put(source, "password", json_object_new_object()), "secret_manager", password);
	json_put_string(source, "sslmode", verification != nullptr ? "verify-ca" : ssl != nullptr ? "require" : nullptr);
	json_put_string(source, "ca_certificate", json_get_string(verification, "caCertificate"));
	if (verification != nullptr && json_get_string(verification, "caCertificate") == nullptr)
		log_warning("the CA certificate is not in the profile: add \"ca_certificate\" to \"source\"");
}

static void
import_source(Import *import, json_object *source)
{
	const char *slot = import->flags->slot;
	g_autofree char *alternative_slot = g_strdup_printf("%.60s_2", slot);
	int64_t task_count = json_get_integer(source, "maxConcurrentBackfillTasks");

	json_put_string(import->config, "slot",
	                string_equal(slot, json_get_string(source, "replicationSlot")) ? alternative_slot : slot);

	/* Datastream's source already runs pgoutput, and may be a managed server that cannot load the plugin. */
	json_put_string(import->config, "decoder", import->flags->decoder == DECODER_PLUGIN ? "wal2bq" : "pgoutput");
	json_put_string(import->config, "publication", json_get_string(source, "publication"));

	visit_objects(import, json_get_member(source, "includeObjects"), include_object);
	if (json_get_member(import->config, "tables") == nullptr && json_get_member(source, "publication") == nullptr)
		log_warning("the files name no table and no publication: add \"tables\" or \"publication\"");
	visit_objects(import, json_get_member(source, "excludeObjects"), exclude_object);

	if (task_count > MAX_COPY_WORKERS)
		log_warning("maxConcurrentBackfillTasks is lowered to %d: each copy worker keeps a core of the source busy",
		            MAX_COPY_WORKERS);
	if (task_count > 0)
		json_put_integer(import->config, "copy_workers", MIN(task_count, MAX_COPY_WORKERS));
	if (import->flags->defaults.no_copy || json_get_member(import->stream, "backfillNone") != nullptr)
		json_put_boolean(import->config, "no_copy", true);
	visit_objects(import, json_get_member(import->stream, "notBackfilled"), skip_backfill);
}

/* From "projects/P/...", or from "P:dataset" or "P.dataset". */
static char *
parse_project(const char *name)
{
	if (name == nullptr)
		return nullptr;
	if (g_str_has_prefix(name, "projects/"))
		return g_strndup(name + strlen("projects/"), strcspn(name + strlen("projects/"), "/"));

	const char *end = strrchr(name, ':') ?: strrchr(name, '.');

	return end != nullptr ? g_strndup(name, end - name) : nullptr;
}

/* With the generated prefix P_wal2bq, the default would be P_wal2bq_wal2bq_changes. */
static void
import_changes_dataset(Import *import)
{
	const Config *flags = import->flags;
	const char *prefix = json_get_string(import->config, "dataset_prefix");
	g_autofree char *default_name = config_format_default_changes_dataset(flags);
	g_autofree char *prefixed_name = g_strconcat(prefix, "_changes", nullptr);

	if (!string_equal(flags->changes_dataset, default_name))
		json_put_string(import->config, "changes_dataset", flags->changes_dataset);
	else if (prefix != nullptr && flags->dataset_prefix == nullptr)
		json_put_string(import->config, "changes_dataset", prefixed_name);
}

static bool
import_datasets(Import *import, const char *dataset_id, json_object *hierarchy, Error *error)
{
	const Config *flags = import->flags;
	const char *name = dataset_id ?: json_get_string(json_get_member(hierarchy, "datasetTemplate"), "datasetIdPrefix") ?: "";

	while (dataset_id != nullptr && strpbrk(name, ":./") != nullptr)
		name = strpbrk(name, ":./") + 1;

	/* The name of Datastream's one dataset, or its prefix without the final underscore. */
	g_autofree char *datastream_name = g_strndup(name, strlen(name) - (!dataset_id && g_str_has_suffix(name, "_")));
	g_autofree char *default_name = g_strdup_printf("%s%swal2bq", datastream_name, *datastream_name ? "_" : "");

	if (flags->dataset != nullptr || (flags->dataset_prefix == nullptr && dataset_id != nullptr))
		json_put_string(import->config, "dataset", flags->dataset ?: default_name);
	else
		json_put_string(import->config, "dataset_prefix", flags->dataset_prefix ?: default_name);
	import_changes_dataset(import);
	json_put_string(import->config, "datastream_views", flags->datastream_views);
	if (!string_equal(flags->dataset ?: flags->dataset_prefix, datastream_name) &&
	    !string_equal(json_get_string(import->config, "changes_dataset"), datastream_name) &&
	    !string_equal(flags->datastream_views, datastream_name))
		return true;
	error_set(error, ERROR_USAGE, "\"%s\" is where Datastream writes", datastream_name);
	return error_set_hint(error, "Choose another name, so that the two can run side by side until you cut over.");
}

static bool
import_destination(Import *import, json_object *destination, Error *error)
{
	const char *dataset_id = json_get_string(json_get_member(destination, "singleTargetDataset"), "datasetId");
	json_object *hierarchy = json_get_member(destination, "sourceHierarchyDatasets");
	bool is_append = json_get_member(destination, "appendOnly") != nullptr;
	const char *freshness = is_append ? nullptr : json_get_string(destination, "dataFreshness");

	if ((dataset_id == nullptr) == (hierarchy == nullptr))
		return error_set(error, ERROR_USAGE,
		                 "the destination needs one of singleTargetDataset and sourceHierarchyDatasets");
	if (is_append && json_get_member(destination, "merge") != nullptr)
		return error_set(error, ERROR_USAGE, "the destination has both merge and appendOnly");

	json_object *template = json_get_member(hierarchy, "datasetTemplate");
	g_autofree char *implied = parse_project(dataset_id) ?: parse_project(json_get_string(import->stream, "name"));
	const char *project = import->flags->project ?: json_get_string(hierarchy, "projectId") ?: implied;
	const char *location = import->flags->location ?: json_get_string(template, "location");

	json_put_string(import->config, "project", project);
	json_put_string(import->config, "location", location);
	json_put_string(import->config, "kms_key", json_get_string(template, "kmsKeyName"));
	if (project == nullptr)
		log_warning("the project is not in these files: add \"project\"");
	if (location == nullptr)
		log_warning("the location is not in these files: add \"location\", the same as that of Datastream's dataset");

	json_put_string(import->config, "mode", is_append ? "append" : "merge");
	if (freshness != nullptr && strspn(freshness, "0.") > 0 && strtod(freshness, nullptr) < 1)
		log_warning("a dataFreshness of %s is not carried over: the __live views are always current", freshness);
	else
		json_put_string(import->config, "freshness", freshness);
	return import_datasets(import, dataset_id, hierarchy, error);
}

static void
import_partitioning(json_object *rule, json_object *partitioning)
{
	json_object *time = json_get_member(partitioning, "timeUnitPartition");
	json_object *range = json_get_member(partitioning, "integerRangePartition");
	const char *granularity = json_get_string(time, "partitioningTimeGranularity") ?: "DAY";
	const char *unit = strrchr(granularity, '_') != nullptr ? strrchr(granularity, '_') + 1 : granularity;

	if (time == nullptr && range == nullptr)
		return;

	json_object *partition = json_put(rule, "partition", json_object_new_object());

	json_put_string(partition, "column", json_get_string(time ?: range, "column"));
	if (time != nullptr)
		json_put_string(partition, "by", strcmp(unit, "UNSPECIFIED") == 0 ? "DAY" : unit);
	if (range != nullptr)
	{
		json_put_integer(partition, "start", json_get_integer(range, "start"));
		json_put_integer(partition, "end", json_get_integer(range, "end"));
		json_put_integer(partition, "interval", json_get_integer(range, "interval"));
	}
	if (json_get_boolean(partitioning, "requirePartitionFilter"))
		json_put_boolean(partition, "require_filter", true);
}

static void
import_rule_set(Import *import, json_object *set)
{
	json_object *name = json_get_member(json_get_member(json_get_member(set, "objectFilter"), "sourceObjectIdentifier"),
	                                    "postgresqlIdentifier");
	g_autofree char *pattern = make_table_pattern(name, name);

	if (string_equal(json_get_string(import->config, "mode"), "append"))
	{
		log_warning("the ruleSets for %s are not carried over: append mode has no replica to partition or cluster",
		            pattern);
		return;
	}
	JSON_ARRAY_EACH (customization, json_get_member(set, "customizationRules"))
	{
		json_object *columns = json_get_member(json_get_member(customization, "bigqueryClustering"), "columns");

		import_partitioning(get_rule(import, pattern), json_get_member(customization, "bigqueryPartitioning"));
		if (columns != nullptr)
			json_put(get_rule(import, pattern), "cluster", json_object_get(columns));
	}
}

static bool
translate_stream(Import *import, Error *error)
{
	static Config validated;
	json_object *source = json_get_member(import->stream, "source");
	json_object *destination = json_get_member(import->stream, "destination");

	if (source == nullptr || destination == nullptr)
	{
		error_set(error, ERROR_USAGE, "no file holds the stream's %s", source == nullptr ? "source" : "destination");
		return error_set_hint(
		    error, "Give the files of gcloud's --postgresql-source-config and --bigquery-destination-config.");
	}
	import_connection(import, json_get_member(import->stream, "profile"));
	import_source(import, source);
	if (!import_destination(import, destination, error))
		return false;
	JSON_ARRAY_EACH (set, json_get_member(import->stream, "ruleSets"))
		import_rule_set(import, set);

	json_object_object_foreach (import->rules, pattern, rule)
		if (pattern != nullptr && json_object_object_length(rule) > 1)
			push_item(import->config, "rules", json_object_get(rule));

	/* Rejects now what run would reject later. */
	return options_read_object(config_options, import->config, &validated, nullptr, error) ||
	       options_prefix_error(error, "the stream gives an invalid setting");
}

int
command_import_datastream(const Config *config)
{
	Error error = {};
	g_autoptr(json_object) stream = datastream_read_files(config->arguments, &error);
	g_autoptr(json_object) output = json_object_new_object();
	g_autoptr(json_object) rules = json_object_new_object();

	if (stream == nullptr || !translate_stream(&(Import){config, stream, output, rules}, &error))
		return command_report_error(&error);
	puts(json_dump_pretty(output));
	return EXIT_SUCCESS;
}
