#include "config/values.h"

#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>

#include "format/pattern.h"

constexpr int MAX_DURATION_SECONDS = 366 * 86400;

bool
syntax_check(const Syntax *syntax, const char *text, Error *error)
{
	if (syntax->max_length > 0 && strlen(text) > syntax->max_length)
		return error_set(error, ERROR_USAGE, "the name is longer than %zu bytes", syntax->max_length);
	if (g_regex_match_simple(syntax->regex, text, G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_DOLLAR_ENDONLY, 0))
		return true;

	/* The text before an @ may be a password. */
	if (strstr(text, "://") != nullptr && strchr(text, '@') != nullptr)
		error_set(error, ERROR_USAGE, "a URL with a user name or password is not allowed");
	else
		error_set(error, ERROR_USAGE, "\"%.200s\" is not allowed", text);
	return error_set_hint(error, "%s", syntax->hint);
}

static const char *
get_string(json_object *value, Error *error)
{
	const char *text = json_object_get_string(value);

	if (!json_object_is_type(value, json_type_string))
		options_set_type_error("a string in quotes", value, error);
	else if (*text == '\0' || strlen(text) != (size_t) json_object_get_string_len(value))
		error_set(error, ERROR_USAGE, "the value is empty or contains a NUL character");
	else
		return text;
	return nullptr;
}

bool
value_read_string(const Option *option, json_object *value, void *field, Error *error)
{
	const char *text = get_string(value, error);

	if (text == nullptr || (option->syntax != nullptr && !syntax_check(option->syntax, text, error)))
		return false;
	*(char **) field = g_strdup(text);
	return true;
}

bool
value_read_boolean(const Option *, json_object *value, void *field, Error *error)
{
	if (!json_object_is_type(value, json_type_boolean))
		return options_set_type_error("true or false without quotes", value, error);
	*(bool *) field = json_object_get_boolean(value);
	return true;
}

static bool
store_number(const Option *option, void *field, int64_t number)
{
	if (option->size == sizeof(bool))
		*(bool *) field = number;
	else if (option->size == sizeof(int))
		*(int *) field = (int) number;
	else
		*(int64_t *) field = number;
	return true;
}

/* Also accepts digits in a string, which is the form of a flag and of a 64-bit number in Google's JSON. */
bool
value_read_integer(const Option *option, json_object *value, void *field, Error *error)
{
	const char *text = json_object_get_string(value);

	if (!json_object_is_type(value, json_type_int) && !json_object_is_type(value, json_type_string))
		return options_set_type_error("a whole number", value, error);
	errno = 0;

	char *end;
	int64_t number = strtoll(text, &end, 10);

	if (errno != 0 || end == text || *end != '\0' || number < option->min || number > option->max)
		return error_set(error, ERROR_USAGE, "\"%.200s\" is not a whole number from %" PRId64 " to %" PRId64, text,
		                 option->min, option->max);
	return store_number(option, field, number);
}

bool
value_read_choice(const Option *option, json_object *value, void *field, Error *error)
{
	const char *text = get_string(value, error);
	g_auto(GStrv) choices = g_strsplit(option->argument, "|", 0);

	if (text == nullptr)
		return false;
	for (int i = 0; choices[i] != nullptr; i++)
		if (g_ascii_strcasecmp(text, choices[i]) == 0)
			return store_number(option, field, option->min + i);
	return error_set(error, ERROR_USAGE, "\"%.200s\" is not one of %s", text, option->argument);
}

bool
value_read_duration(const Option *, json_object *value, void *field, Error *error)
{
	static const Syntax syntax = {"^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$",
	                              "A duration is a number and a unit (ms, s, m, h or d), such as 90s, 15m or 1h30m."};
	static const int unit_seconds[] = {['s'] = 1, ['m'] = 60, ['h'] = 3600, ['d'] = 86400};
	char *cursor = (char *) (json_object_get_string(value) ?: "null");
	double seconds = 0;

	if (!syntax_check(&syntax, cursor, error))
		return false;
	while (*cursor != '\0')
	{
		double amount = strtod(cursor, &cursor);
		bool is_milliseconds = g_str_has_prefix(cursor, "ms");

		seconds += amount * (is_milliseconds ? 0.001 : unit_seconds[(unsigned char) *cursor]);
		cursor += is_milliseconds ? 2 : 1;
	}
	if (seconds <= 0 || seconds > MAX_DURATION_SECONDS)
		return error_set(error, ERROR_USAGE, "a duration must be more than 0s and at most 366d");
	*(double *) field = seconds;
	return true;
}

bool
value_read_rate(const Option *, json_object *value, void *field, Error *error)
{
	static const Syntax syntax = {"^[0-9]{1,9}(\\.[0-9]+)? ?[kKMG]B/s$",
	                              "A rate is a number and a unit (kB/s, MB/s or GB/s), such as 20MB/s."};
	const char *text = json_object_get_string(value) ?: "null";

	if (!syntax_check(&syntax, text, error))
		return false;
	*(double *) field = g_ascii_strtod(text, nullptr) * (strchr(text, 'G') ? 1e9 : strchr(text, 'M') ? 1e6 : 1e3);
	return *(double *) field >= 1e3 || error_set(error, ERROR_USAGE, "a rate must be at least 1kB/s");
}

/* text starts with HH:MM or HH:MM:SS. Returns the seconds since midnight. */
static int
parse_time_of_day(const char *text)
{
	int seconds = 0;

	for (int unit = 3600; unit == 3600 || *text++ == ':'; unit /= 60, text += 2)
		seconds += unit * (10 * (text[0] - '0') + text[1] - '0');
	return seconds % 86400;
}

#define TIME_OF_DAY "([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}"

bool
value_read_window(const Option *, json_object *value, void *field, Error *error)
{
	static const Syntax syntax = {"^" TIME_OF_DAY "-(" TIME_OF_DAY "|24:00)$",
	                              "A window is two times of day in UTC, as HH:MM or HH:MM:SS, such as 22:00-06:00."};
	const char *text = json_object_get_string(value) ?: "null";
	DailyWindow *window = field;

	if (!syntax_check(&syntax, text, error))
		return false;
	*window = (DailyWindow){parse_time_of_day(text), parse_time_of_day(strchr(text, '-') + 1)};
	return window->start != window->end || g_str_has_suffix(text, "-24:00") ||
	       options_reject(error, "the window starts and ends at the same time",
	                      "For the whole day, write 00:00-24:00.");
}

bool
value_read_names(const Option *, json_object *value, void *field, Error *error)
{
	if (!json_object_is_type(value, json_type_array))
		return options_set_type_error("a list, such as [\"a\", \"b\"]", value, error);

	g_autoptr(GHashTable) seen_names = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *names = *(GPtrArray **) field = g_ptr_array_new_with_free_func(g_free);

	JSON_ARRAY_EACH (item, value)
	{
		const char *name = get_string(item, error);

		if (name == nullptr)
			return false;
		if (g_hash_table_add(seen_names, (char *) name))
			g_ptr_array_add(names, g_strdup(name));
	}
	return true;
}

static bool
check_pattern(const char *pattern, Error *error)
{
	const char *problem = pattern_check(pattern, 2);

	if (problem == nullptr)
		return true;
	error_set(error, ERROR_USAGE, "'%.200s' is not a table pattern: %s", pattern, problem);
	return error_set_hint(error, "Give each pattern by itself, as schema.table. * matches anything, and text in double "
	                             "quotes is literal.");
}

bool
value_read_pattern(const Option *option, json_object *value, void *field, Error *error)
{
	return value_read_string(option, value, field, error) && check_pattern(*(char **) field, error);
}

bool
value_read_patterns(const Option *option, json_object *value, void *field, Error *error)
{
	if (!value_read_names(option, value, field, error))
		return false;
	ARRAY_EACH (const char, pattern, *(GPtrArray **) field)
		if (!check_pattern(pattern, error))
			return false;
	return true;
}

static const Syntax variable_syntax = {"^[A-Za-z_][A-Za-z0-9_]*$", "Give the name of the variable, without a $."};
static const Syntax version_syntax = {"^projects/[a-z0-9.:-]+/secrets/[A-Za-z0-9_-]+/versions/[A-Za-z0-9_-]+$",
                                      "Write projects/PROJECT/secrets/NAME/versions/latest, or a version's number."};

static const Option secret_options[] = {
    {"env", nullptr, value_read_string, OPTION_FIELD(Secret, variable), .syntax = &variable_syntax},
    {"file", nullptr, value_read_string, OPTION_FIELD(Secret, file)},
    {"secret_manager", nullptr, value_read_string, OPTION_FIELD(Secret, version), .syntax = &version_syntax},
    {},
};

bool
value_read_secret(const Option *option, json_object *value, void *field, Error *error)
{
	if (json_object_is_type(value, json_type_string))
		return value_read_string(option, value, &((Secret *) field)->text, error);
	if (!json_object_is_type(value, json_type_object) || json_object_object_length(value) != 1)
		return error_set(
		    error, ERROR_USAGE,
		    "expected a string, or one of {\"env\": NAME}, {\"file\": PATH} and {\"secret_manager\": VERSION}");
	return options_read_object(secret_options, value, field, nullptr, error);
}

static bool
check_source_key(const char *key, Error *error)
{
	PQconninfoOption *keywords = PQconninfoParse("", nullptr);
	const char *closest_key =
	    options_get_closer_name(key, options_get_closer_name(key, nullptr, "connection"), "ca_certificate");

	for (const PQconninfoOption *entry = keywords; entry != nullptr && entry->keyword != nullptr; entry++)
		closest_key = options_get_closer_name(key, closest_key, entry->keyword);

	bool is_known = string_equal(closest_key, key);

	if (!is_known)
	{
		error_set(error, ERROR_USAGE, "unknown key \"%s\"", key);
		error_set_hint(error, "Use \"connection\", \"ca_certificate\" or a libpq keyword, such as \"%s\".",
		               closest_key ?: "dbname");
	}
	PQconninfoFree(keywords);
	return is_known;
}

static bool
read_source_member(const Option *option, const char *key, json_object *value, SourceSecrets *source, Error *error)
{
	if (strcmp(key, "connection") == 0)
		return value_read_secret(option, value, &source->connection, error);
	if (strcmp(key, "ca_certificate") == 0)
		return value_read_secret(option, value, &source->ca_certificate, error);

	Secret *secret = g_new0(Secret, 1);

	secret->keyword = g_strdup(key);
	g_ptr_array_add(source->fields, secret);

	/* A port may be a JSON number. A password may not, because its leading zeros would be lost. */
	if (json_object_is_type(value, json_type_int) && strstr(key, "password") == nullptr)
		secret->text = g_strdup(json_object_get_string(value));
	return secret->text != nullptr || value_read_secret(option, value, secret, error);
}

bool
value_read_source(const Option *option, json_object *value, void *field, Error *error)
{
	SourceSecrets *source = field;
	bool is_single_secret = !json_object_is_type(value, json_type_object);

	OPTIONS_EACH (reference, secret_options)
		is_single_secret |= json_get_member(value, reference->key) != nullptr;
	if (is_single_secret)
		return value_read_secret(option, value, &source->connection, error);

	source->fields = g_ptr_array_new();
	json_object_object_foreach (value, key, member)
	{
		if (!check_source_key(key, error))
			return false;
		if (!read_source_member(option, key, member, source, error))
			return options_prefix_error(error, key);
	}
	return true;
}
