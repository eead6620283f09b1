#include "config/environment.h"

#include "config/config_options.h"
#include "config/document.h"
#include "config/values.h"

static constexpr char PREFIX[] = "WAL2BQ_";

/* An empty variable counts as unset, since templates of manifests produce those for missing values. */
static const char *
get_variable(const char *name)
{
	const char *text = getenv(name);

	return text != nullptr && *text != '\0' ? text : nullptr;
}

const char *
environment_get_config_path()
{
	return get_variable("WAL2BQ_CONFIG");
}

static char *
format_variable_name(const char *key)
{
	g_autofree char *upper_key = g_ascii_strup(key, -1);

	return g_strconcat(PREFIX, upper_key, nullptr);
}

/* Whether value, at any depth, has {"env": name}. */
static bool
references_variable(json_object *value, const char *name)
{
	if (!json_object_is_type(value, json_type_object))
		return false;
	json_object_object_foreach (value, key, member)
		if (string_equal(key, "env") ? string_equal(json_object_get_string(member), name)
		                             : references_variable(member, name))
			return true;
	return false;
}

/* A comma between double quotes is part of its item, as in the pattern "a,b".*. */
static json_object *
split_list(const char *text)
{
	json_object *items = json_object_new_array();
	const char *start = text;
	bool is_quoted = false;

	for (const char *cursor = text;; cursor++)
	{
		is_quoted ^= *cursor == '"';
		if (*cursor != '\0' && (*cursor != ',' || is_quoted))
			continue;

		g_autofree char *item = g_strndup(start, cursor - start);

		json_push(items, json_object_new_string(g_strstrip(item)));
		if (*cursor == '\0')
			return items;
		start = cursor + 1;
	}
}

static json_object *
parse_boolean(const char *name, const char *text, Error *error)
{
	bool is_true = g_ascii_strcasecmp(text, "true") == 0 || string_equal(text, "1");

	if (is_true || g_ascii_strcasecmp(text, "false") == 0 || string_equal(text, "0"))
		return json_object_new_boolean(is_true);
	error_set(error, ERROR_USAGE, "%s: \"%.200s\" is not true, false, 1 or 0", name, text);
	return nullptr;
}

/* Converts the text of the variable to the JSON that the file would have. */
static json_object *
parse_variable(const Option *option, const char *name, const char *text, Error *error)
{
	bool is_secret = option->read == value_read_secret || option->read == value_read_source;

	if (option->read == value_read_boolean)
		return parse_boolean(name, text, error);

	/* As a reference, a secret is masked in the log and loses its final line breaks, like any other. */
	if (is_secret && !g_regex_match_simple("^\\s*\\{\\s*\"", text, G_REGEX_RAW, 0))
	{
		json_object *reference = json_object_new_object();

		json_put_string(reference, "env", name);
		return reference;
	}
	if (is_secret || option->flag == nullptr || (option->is_repeatable && text[strspn(text, " \t\r\n")] == '['))
		return document_parse_json(name, text, error);
	return option->is_repeatable ? split_list(text) : json_object_new_string(text);
}

/*
 * A mistyped WAL2BQ_RULES would replicate excluded columns. Other unknown names are allowed, because Kubernetes defines
 * WAL2BQ_PORT and others for a Service named wal2bq.
 */
static bool
reject_mistyped_variables(json_object *settings, json_object *file, Error *error)
{
	g_auto(GStrv) names = g_listenv();

	for (char **name = names; *name != nullptr; name++)
	{
		const char *closest_key = nullptr;

		if (!g_str_has_prefix(*name, PREFIX) || get_variable(*name) == nullptr)
			continue;
		OPTIONS_EACH (option, config_options)
			closest_key = options_get_closer_name(*name + strlen(PREFIX), closest_key, option->key);
		if (closest_key == nullptr || references_variable(settings, *name) || references_variable(file, *name))
			continue;

		g_autofree char *closest_name = format_variable_name(closest_key);

		if (string_equal(closest_name, *name))
			continue;
		error_set(error, ERROR_USAGE, "unknown environment variable %s", *name);
		return error_set_hint(error, "Did you mean %s?", closest_name);
	}
	return true;
}

bool
environment_read_settings(Config *config, json_object *flags, json_object *file, Error *error)
{
	g_autoptr(json_object) settings = json_object_new_object();

	OPTIONS_EACH (option, config_options)
	{
		if (option->key == nullptr || (option->flag != nullptr && json_get_member(flags, option->flag) != nullptr))
			continue;

		g_autofree char *name = format_variable_name(option->key);
		const char *text = get_variable(name);

		/* A "source" that reads its connection from WAL2BQ_SOURCE keeps its other members, such as the CA. */
		if (text == nullptr || references_variable(json_get_member(file, option->key), name))
			continue;

		json_object *value = parse_variable(option, name, text, error);

		if (value == nullptr)
			return false;
		json_put(settings, option->key, value);
		if (!option->read(option, value, (char *) config + option->offset, error))
			return options_prefix_error(error, name);
		if (json_object_is_type(file, json_type_object))
			json_object_object_del(file, option->key);
	}
	return reject_mistyped_variables(settings, file, error);
}
