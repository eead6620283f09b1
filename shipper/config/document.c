#include "config/document.h"

#include <errno.h>
#include <stdio.h>

constexpr size_t MAX_MEGABYTES = 64;

bool
document_read_text(const char *path, Buffer *text, Error *error)
{
	FILE *file = fopen(path, "re");

	if (file == nullptr)
		return error_set(error, ERROR_USAGE, "could not read %s: %s", path, strerror(errno));
	while (text->len <= MAX_MEGABYTES << 20 && !feof(file) && !ferror(file))
		text->len += fread(buffer_reserve(text, BUFSIZ), 1, BUFSIZ, file);

	int read_errno = ferror(file) ? errno : 0;

	fclose(file);
	if (read_errno != 0)
		return error_set(error, ERROR_USAGE, "could not read %s: %s", path, strerror(read_errno));
	if (text->len > MAX_MEGABYTES << 20)
		return error_set(error, ERROR_USAGE, "could not read %s: it is larger than %zu MB", path, MAX_MEGABYTES);
	if (strlen(buffer_text(text)) != text->len)
	{
		error_set(error, ERROR_USAGE, "could not read %s: it contains NUL bytes, so it is binary or UTF-16", path);
		return error_set_hint(error, "Save it as UTF-8 text.");
	}
	if (g_str_has_prefix(text->data, "\xEF\xBB\xBF"))
		memmove(text->data, text->data + 3, text->len -= 3);
	return true;
}

static int
get_line_number(const char *text, const char *at)
{
	int line = 1;

	for (; text < at && text[1] != '\0'; text++)
		line += *text == '\n';
	return line;
}

size_t
document_get_token_length(const char *at)
{
	const char *end = at + 1;

	if (*at == '"' || *at == '\'')
	{
		while (*end != '\0' && *end != *at)
			end += *end == '\\' && end[1] != '\0' ? 2 : 1;
		return end - at + (*end != '\0');
	}
	if (strncmp(at, "//", 2) == 0)
		return strcspn(at, "\n");
	if (strncmp(at, "/*", 2) == 0)
		return (end = strstr(at + 2, "*/")) != nullptr ? (size_t) (end + 2 - at) : strlen(at);
	return strcspn(at, "\"'/{}[]:, \t\r\n") ?: 1;
}

bool
document_is_blank_token(const char *token)
{
	return strchr("/ \t\r\n", *token) != nullptr;
}

/* Adds the quoted key at token to keys. Returns false if it was already there. */
static bool
add_key(GHashTable *keys, const char *token)
{
	g_autoptr(json_tokener) tokener = json_tokener_new();
	g_autoptr(json_object) key = json_tokener_parse_ex(tokener, token, (int) document_get_token_length(token));

	return key == nullptr || g_hash_table_add(keys, g_strdup(json_object_get_string(key)));
}

/* json-c silently keeps the last of two equal keys, which could drop a list of excluded columns. */
static const char *
find_duplicate_key(const char *valid_json)
{
	g_autoptr(GPtrArray) stack = g_ptr_array_new_with_free_func((GDestroyNotify) g_hash_table_unref);
	const char *previous_token = valid_json;

	for (const char *at = valid_json; *at != '\0'; at += document_get_token_length(at))
	{
		if (*at == '{')
			g_ptr_array_add(stack, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr));
		else if (*at == '}' && stack->len > 0)
			g_ptr_array_remove_index(stack, stack->len - 1);
		else if (*at == ':' && stack->len > 0 && !add_key(stack->pdata[stack->len - 1], previous_token))
			return previous_token;
		if (!document_is_blank_token(at))
			previous_token = at;
	}
	return nullptr;
}

/* No message quotes a value from the file, since it may be a password. */
static bool
parse_document(const char *path, const char *text, json_object **document, Error *error)
{
	g_autoptr(json_tokener) tokener = json_tokener_new();

	json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
	*document = json_tokener_parse_ex(tokener, text, (int) strlen(text));

	enum json_tokener_error status = json_tokener_get_error(tokener);
	const char *at = text + json_tokener_get_parse_end(tokener);

	if (status == json_tokener_continue)
		status = json_tokener_error_parse_eof;
	if (status != json_tokener_success)
	{
		error_set(error, ERROR_USAGE, "%s, line %d: %s", path, get_line_number(text, at),
		          json_tokener_error_desc(status));
		return error_set_hint(error,
		                      "The file must be JSON in UTF-8. It may have // and /* */ comments and trailing commas.");
	}
	if (!json_object_is_type(*document, json_type_object) && !json_object_is_type(*document, json_type_array))
		return error_set(error, ERROR_USAGE, "%s: the settings must be between { and }", path);
	for (const char *token = at; *token != '\0'; token += document_get_token_length(token))
		if (!document_is_blank_token(token))
		{
			error_set(error, ERROR_USAGE, "%s, line %d: text follows the closing brace", path,
			          get_line_number(text, at));
			return error_set_hint(error, "Remove it, or the brace that closes too early.");
		}
	if ((at = find_duplicate_key(text)) != nullptr)
	{
		error_set(error, ERROR_USAGE, "%s, line %d: the key %.*s is repeated", path, get_line_number(text, at),
		          (int) document_get_token_length(at), at);
		return error_set_hint(error, "Merge the two into one.");
	}
	return true;
}

json_object *
document_parse_json(const char *path, const char *text, Error *error)
{
	/* The newline terminates a comment on the last line. */
	g_autofree char *terminated_text = g_strconcat(text, "\n", nullptr);
	g_autoptr(json_object) document = nullptr;

	return parse_document(path, terminated_text, &document, error) ? g_steal_pointer(&document) : nullptr;
}

json_object *
document_read_json(const char *path, Error *error)
{
	g_auto(Buffer) text = {};

	return document_read_text(path, &text, error) ? document_parse_json(path, buffer_text(&text), error) : nullptr;
}
