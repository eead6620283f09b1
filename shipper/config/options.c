#include "config/options.h"

bool
options_prefix_error(Error *error, const char *context)
{
	Error cause = *error;

	error_set(error, cause.kind, "%s: %s", context, cause.message);
	return error_set_hint(error, "%s", cause.hint);
}

bool
options_reject(Error *error, const char *message, const char *hint)
{
	error_set(error, ERROR_USAGE, "%s", message);
	return error_set_hint(error, "%s", hint);
}

bool
options_set_type_error(const char *expected, json_object *value, Error *error)
{
	static const char *const type_names[] = {
	    [json_type_null] = "null",       [json_type_boolean] = "true or false", [json_type_double] = "a fraction",
	    [json_type_int] = "a number",    [json_type_object] = "an object",      [json_type_array] = "a list",
	    [json_type_string] = "a string",
	};

	return error_set(error, ERROR_USAGE, "expected %s, not %s", expected, type_names[json_object_get_type(value)]);
}

/* The case-insensitive Levenshtein distance. */
static int
get_edit_distance(const char *word, const char *name)
{
	int row[64];
	int length = (int) strnlen(name, COUNT_OF(row) - 1);

	for (int i = 0; i <= length; i++)
		row[i] = i;
	for (; *word != '\0'; word++)
	{
		int diagonal = row[0]++;

		for (int i = 1; i <= length; i++)
		{
			int substitution_cost = diagonal + (g_ascii_tolower(*word) != g_ascii_tolower(name[i - 1]));

			diagonal = row[i];
			row[i] = MIN(substitution_cost, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

const char *
options_get_closer_name(const char *word, const char *best, const char *name)
{
	int limit = best != nullptr ? get_edit_distance(word, best) : 3;

	return name != nullptr && get_edit_distance(word, name) < limit ? name : best;
}

static bool
reject_unknown_key(const Option *table, const char *key, Error *error)
{
	const char *closest_key = nullptr;
	g_auto(Buffer) keys = {};

	OPTIONS_EACH (option, table)
	{
		closest_key = options_get_closer_name(key, closest_key, option->key);
		if (option->key != nullptr)
			buffer_printf(&keys, "%s%s", keys.len ? ", " : "", option->key);
	}
	error_set(error, ERROR_USAGE, "unknown key \"%.200s\"", key);
	if (closest_key != nullptr)
		return error_set_hint(error, "Did you mean \"%s\"?", closest_key);
	return error_set_hint(error, "The keys here are: %s.", buffer_text(&keys));
}

bool
options_read_object(const Option *table, json_object *object, void *structure, GPtrArray *explicit_options,
                    Error *error)
{
	if (!json_object_is_type(object, json_type_object))
		return options_set_type_error("an object between { and }", object, error);
	json_object_object_foreach (object, key, value)
	{
		const Option *option = table;

		while (option->read != nullptr && !string_equal(option->key, key))
			option++;
		if (option->read == nullptr)
			return reject_unknown_key(table, key, error);
		if (!option->read(option, value, (char *) structure + option->offset, error))
			return options_prefix_error(error, key);
		if (explicit_options != nullptr)
			g_ptr_array_add(explicit_options, (void *) option);
	}
	return true;
}
