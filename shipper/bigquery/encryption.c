#include "bigquery/encryption.h"

/* A CREATE TABLE up to its options or, if it has none, its query. A string literal never holds a newline. */
#define CREATE_TABLE_PATTERN "^(CREATE (?:OR REPLACE )?(?:TEMP )?TABLE(?:`[^`]*`|[^`;])*?\\s)(OPTIONS ?\\(|AS\\b)"

void
encryption_put_key(json_object *object, const char *member, const char *key)
{
	if (key != nullptr)
		json_put_string(json_put(object, member, json_object_new_object()), "kmsKeyName", key);
}

static gboolean
add_key_option(const GMatchInfo *match, GString *sql, void *escaped_key)
{
	g_autofree char *header = g_match_info_fetch(match, 1);
	g_autofree char *keyword = g_match_info_fetch(match, 2);

	g_string_append_printf(sql, "%sOPTIONS (kms_key_name = \"%s\"%s", header, (char *) escaped_key,
	                       string_equal(keyword, "AS") ? ") AS" : ", ");
	return false;
}

void
encryption_put_query(json_object *request, const char *sql, bool is_script, const char *key)
{
	if (key == nullptr)
	{
		json_put_string(request, "query", sql);
		return;
	}

	g_autoptr(GRegex) regex = g_regex_new(CREATE_TABLE_PATTERN, G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
	g_autofree char *escaped_key = g_strescape(key, nullptr);
	g_autofree char *keyed_sql = g_regex_replace_eval(regex, sql, -1, 0, 0, add_key_option, escaped_key, nullptr);

	json_put_string(request, "query", keyed_sql);
	if (!is_script && g_regex_match_simple("^(\\s|--.*\\n)*(SELECT|WITH)\\b", sql, G_REGEX_RAW, 0))
		encryption_put_key(request, "destinationEncryptionConfiguration", key);
}

bool
encryption_check_table(TableId table, json_object *resource, const char *key, Error *error)
{
	const char *actual_key = json_get_string(json_get_member(resource, "encryptionConfiguration"), "kmsKeyName");

	if (key == nullptr || json_get_member(resource, "view") != nullptr || string_equal(actual_key, key))
		return true;

	/* BigQuery may name one version of the key. */
	if (actual_key != nullptr && g_str_has_prefix(actual_key, key) && actual_key[strlen(key)] == '/')
		return true;
	error_set(error, ERROR_REPAIR, "could not use the table %s.%s: it is encrypted with %s, not with --kms-key",
	          table.dataset, table.name, actual_key ?: "Google's default key");
	if (actual_key != nullptr)
		return error_set_hint(error, "Run: ALTER TABLE `%s.%s` SET OPTIONS (kms_key_name = '%s')", table.dataset,
		                      table.name, key);
	return error_set_hint(error, "Stop wal2bq, and run: bq cp -f --destination_kms_key %s %s.%s %s.%s", key,
	                      table.dataset, table.name, table.dataset, table.name);
}
