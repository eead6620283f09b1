/* Reads "rules" and the table settings, and rejects the layouts that BigQuery would reject for any table. */

#include "config/values.h"
#include "format/condition.h"
#include "format/pattern.h"

constexpr int MAX_PARTITIONS = 10000;
constexpr int MAX_CLUSTER_COLUMNS = 4;
constexpr int MAX_LABELS = 64;

/* Any non-ASCII byte, as part of a bracket expression: BigQuery allows international letters in these names. */
#define NON_ASCII "\x80-\xff"

const Syntax dataset_syntax = {
    "^[A-Za-z0-9_]+$", "A dataset's name has letters, digits and _. The project is a setting of its own.", 1000};
static const Syntax table_syntax = {
    "^[A-Za-z0-9_ " NON_ASCII "-]+$",
    "A table's name has letters, digits, _, - and spaces. \"dataset\" is a key of its own.", 1000};
static const Syntax label_key_syntax = {
    "^[a-z" NON_ASCII "][a-z0-9_" NON_ASCII "-]*$",
    "A label's key starts with a lower-case letter, and has at most 63 lower-case letters, digits, _ and -.", 63};
static const Syntax label_value_syntax = {"^[a-z0-9_" NON_ASCII "-]*$",
                                          "A label's value has at most 63 lower-case letters, digits, _ and -.", 63};

bool
value_read_freshness(const Option *option, json_object *value, void *field, Error *error)
{
	double seconds = 0;

	if (!string_equal(json_object_get_string(value), "auto") && !value_read_duration(option, value, &seconds, error))
		return false;
	if (seconds > 0 && seconds < 1)
		return error_set(error, ERROR_USAGE, "the freshness must be auto or at least 1s");
	*(int *) field = (int) seconds;
	return true;
}

bool
value_read_labels(const Option *, json_object *value, void *field, Error *error)
{
	GPtrArray *labels = *(GPtrArray **) field = g_ptr_array_new_with_free_func(label_free);

	if (!json_object_is_type(value, json_type_object))
		return options_set_type_error("an object, such as {\"team\": \"sales\"}", value, error);
	if (json_object_object_length(value) > MAX_LABELS)
		return error_set(error, ERROR_USAGE, "BigQuery allows at most %d labels", MAX_LABELS);
	json_object_object_foreach (value, key, member)
	{
		if (!json_object_is_type(member, json_type_string))
			return options_set_type_error("a string in quotes", member, error) || options_prefix_error(error, key);
		if (!syntax_check(&label_key_syntax, key, error) ||
		    !syntax_check(&label_value_syntax, json_object_get_string(member), error))
			return false;
		g_ptr_array_add(labels, label_new(key, json_object_get_string(member)));
	}
	return true;
}

static bool
read_type_overrides(const Option *, json_object *value, void *field, Error *error)
{
	static const char *const types[] = {"STRING",   "NUMERIC", "BIGNUMERIC", "FLOAT64",   "TIMESTAMP",
	                                    "INTERVAL", "RANGE",   "JSON",       "GEOGRAPHY", nullptr};
	GPtrArray *overrides = *(GPtrArray **) field = g_ptr_array_new_with_free_func(label_free);

	if (!json_object_is_type(value, json_type_object))
		return options_set_type_error("an object, such as {\"price\": \"NUMERIC\"}", value, error);
	json_object_object_foreach (value, column, member)
	{
		if (column[0] == '\0')
			return error_set(error, ERROR_USAGE, "a column's name is empty");
		if (!json_object_is_type(member, json_type_string))
			return options_set_type_error("a string in quotes", member, error) || options_prefix_error(error, column);

		g_autofree char *type = g_ascii_strup(json_object_get_string(member), -1);

		if (!g_strv_contains(types, type))
		{
			g_autofree char *choices = g_strjoinv(", ", (char **) types);

			error_set(error, ERROR_USAGE, "the column \"%s\" cannot be given the type \"%s\"", column,
			          json_object_get_string(member));
			return error_set_hint(error, "The types are %s.", choices);
		}
		g_ptr_array_add(overrides, label_new(column, type));
	}
	return true;
}

static bool
read_column_list(const Option *option, json_object *value, void *field, Error *error)
{
	if (!value_read_names(option, value, field, error))
		return false;

	int64_t column_count = (*(GPtrArray **) field)->len;

	if (column_count < option->min)
		return error_set(error, ERROR_USAGE, "the list is empty");
	if (option->max > 0 && column_count > option->max)
		return error_set(error, ERROR_USAGE, "BigQuery allows at most %d columns here", (int) option->max);
	return true;
}

static bool
read_time_unit(const Option *option, json_object *value, void *field, Error *error)
{
	static const char *const units[] = {"HOUR", "DAY", "MONTH", "YEAR"};
	int64_t index = 0;

	if (!value_read_choice(&(Option){.argument = option->argument, .size = sizeof(index)}, value, &index, error))
		return false;
	*(const char **) field = units[index];
	return true;
}

static bool
read_condition(const Option *option, json_object *value, void *field, Error *error)
{
	if (!value_read_string(option, value, field, error))
		return false;

	const char *reason = condition_check(*(const char **) field);

	return reason == nullptr ||
	       options_reject(error, reason, "Give one SQL condition on the table's columns, such as \"region = 'eu'\".");
}

/* json-c reads a number below this range as INT64_MIN, so that value is rejected. */
#define ANY_BOUND .min = -INT64_MAX, .max = INT64_MAX

static const Option partition_options[] = {
    {"column", nullptr, value_read_string, OPTION_FIELD(Partitioning, column)},
    {"by", nullptr, read_time_unit, OPTION_FIELD(Partitioning, unit), "hour|day|month|year"},
    {"expiry_days", nullptr, value_read_integer, OPTION_FIELD(Partitioning, expiry_days), .min = 1,
     .max = MAX_RETENTION_DAYS},
    {"start", nullptr, value_read_integer, OPTION_FIELD(Partitioning, start), ANY_BOUND},
    {"end", nullptr, value_read_integer, OPTION_FIELD(Partitioning, end), ANY_BOUND},
    {"interval", nullptr, value_read_integer, OPTION_FIELD(Partitioning, interval), .min = 1, .max = INT64_MAX},
    {"require_filter", nullptr, value_read_boolean, OPTION_FIELD(Partitioning, require_filter)},
    {},
};

static bool
read_partitioning(const Option *option, json_object *value, void *field, Error *error)
{
	Partitioning *partitioning = field;
	int bound_count =
	    !!json_get_member(value, "start") + !!json_get_member(value, "end") + !!json_get_member(value, "interval");

	if (json_object_is_type(value, json_type_string))
		return value_read_choice(&(Option){.argument = option->argument, .size = sizeof(PartitionBy)}, value,
		                         &partitioning->by, error);
	if (!options_read_object(partition_options, value, partitioning, nullptr, error))
		return false;
	if (partitioning->column == nullptr)
		return error_set(error, ERROR_USAGE, "\"column\" is missing");
	partitioning->by = bound_count == 0 ? PARTITION_TIME : PARTITION_RANGE;
	if (bound_count == 0)
	{
		partitioning->unit = partitioning->unit ?: "DAY";
		return true;
	}
	if (bound_count < 3)
		return error_set(error, ERROR_USAGE, "an integer range needs \"start\", \"end\" and \"interval\"");

	uint64_t width = (uint64_t) partitioning->end - (uint64_t) partitioning->start;
	uint64_t min_interval = (width - 1) / MAX_PARTITIONS + 1;

	if (partitioning->unit != nullptr || partitioning->expiry_days != 0)
		return error_set(error, ERROR_USAGE,
		                 "\"by\" and \"expiry_days\" are for time columns, not for an integer range");
	if (partitioning->end <= partitioning->start)
		return error_set(error, ERROR_USAGE, "\"end\" must be greater than \"start\"");
	if ((uint64_t) partitioning->interval < min_interval)
	{
		error_set(error, ERROR_USAGE, "the range has more than the %d partitions that BigQuery allows", MAX_PARTITIONS);
		return error_set_hint(error, "Raise \"interval\" to at least %llu.", (unsigned long long) min_interval);
	}
	return true;
}

#define SETTING(member) OPTION_FIELD(Rule, settings.member)

static const Option rule_options[] = {
    {"table", nullptr, value_read_pattern, OPTION_FIELD(Rule, table)},
    {"mode", nullptr, value_read_choice, SETTING(mode), MODE_CHOICES},
    {"deletes", nullptr, value_read_choice, SETTING(deletes), "hard|soft"},
    {"freshness", nullptr, value_read_freshness, SETTING(freshness)},
    {"dataset", nullptr, value_read_string, SETTING(dataset), .syntax = &dataset_syntax},
    {"name", nullptr, value_read_string, SETTING(name), .syntax = &table_syntax},
    {"union", nullptr, value_read_boolean, SETTING(is_union)},
    {"partition", nullptr, read_partitioning, SETTING(partitioning), "auto|none"},
    {"cluster", nullptr, read_column_list, SETTING(cluster), .max = MAX_CLUSTER_COLUMNS},
    {"labels", nullptr, value_read_labels, SETTING(labels)},
    {"include_columns", nullptr, read_column_list, SETTING(include_columns), .min = 1},
    {"exclude_columns", nullptr, value_read_names, SETTING(exclude_columns)},
    {"hash_columns", nullptr, value_read_names, SETTING(hash_columns)},
    {"types", nullptr, read_type_overrides, SETTING(types)},
    {"where", nullptr, read_condition, SETTING(where)},
    {"log_retention_days", nullptr, value_read_integer, SETTING(log_retention_days), .max = MAX_RETENTION_DAYS},
    {"insert_only", nullptr, value_read_boolean, SETTING(insert_only)},
    {"no_copy", nullptr, value_read_boolean, SETTING(no_copy)},
    {"replace_existing_rows", nullptr, value_read_boolean, SETTING(replace_existing_rows)},
    {},
};

static bool
read_rule(json_object *value, Rule *rule, Error *error)
{
	rule->explicit_options = g_ptr_array_new();
	if (!options_read_object(rule_options, value, rule, rule->explicit_options, error))
		return false;

	/* "table" is the only option that is not a member of TableSettings. */
	g_ptr_array_remove(rule->explicit_options, (void *) &rule_options[0]);
	rule->settings.exclude_columns = rule->settings.exclude_columns ?: g_ptr_array_new();
	rule->settings.hash_columns = rule->settings.hash_columns ?: g_ptr_array_new();
	if (rule->table == nullptr)
		return options_reject(error, "\"table\" is missing",
		                      "Give the pattern of the tables that the rule is for; \"*\" is all.");
	if (rule->settings.is_union && rule->settings.name == nullptr)
		return options_reject(error, "\"union\" needs a \"name\"", "Give the name of the union's table in BigQuery.");
	if (rule->settings.name != nullptr && !rule->settings.is_union && !pattern_is_literal(rule->table))
	{
		error_set(error, ERROR_USAGE, "\"name\" is for one table, but '%s' has a wildcard", rule->table);
		return error_set_hint(error, "To put the rows of all those tables in one, add \"union\": true.");
	}
	return true;
}

bool
value_read_rules(const Option *, json_object *value, void *field, Error *error)
{
	GPtrArray *rules = *(GPtrArray **) field = g_ptr_array_new();

	if (!json_object_is_type(value, json_type_array))
		return options_set_type_error("a list, such as [{\"table\": \"public.orders\", \"mode\": \"append\"}]", value,
		                              error);
	for (int i = 0; i < json_get_length(value); i++)
	{
		g_autofree char *context = g_strdup_printf("rule %d", i + 1);

		g_ptr_array_add(rules, g_new0(Rule, 1));
		if (!read_rule(json_get_item(value, i), rules->pdata[i], error))
			return options_prefix_error(error, context);
	}
	return true;
}
