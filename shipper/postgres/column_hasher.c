#include "postgres/column_hasher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "format/json.h"
#include "rows/members.h"

static const char replacement_character[] = "\xEF\xBF\xBD";

/* Field names and column names are JSON strings, with their quotes, as they appear in a line. */
typedef struct HashedTable
{
	bool is_key_hashed;
	bool has_unique_key;        /* across its partitions, so that a _key has no leaf */
	uint64_t field_filter;      /* a Bloom filter of the fields, which spares most other members the lookup */
	GHashTable *names_by_field; /* from Span to Span, both owned */
	GHashTable *names;          /* a set of Span, owned */
} HashedTable;

struct ColumnHasher
{
	const Config *config;
	EVP_MAC_CTX *mac;
	GHashTable *tables; /* from OID to HashedTable */
	Buffer cleartext;
	Buffer spare_lines; /* empty; swapped with the buffer that is hashed */
};

static EVP_MD *sha256;

static void
fetch_sha256()
{
	sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
}

/* OpenSSL fails here only if memory or the algorithm is unavailable, and a wrong hash must never be stored. */
static void
require_success(bool succeeded)
{
	if (!succeeded)
		g_error("could not compute a SHA-256 digest with OpenSSL");
}

void
sha256_compute(const void *bytes, size_t len, unsigned char digest[32])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fetch_sha256);
	require_success(EVP_Digest(bytes, len, digest, nullptr, sha256, nullptr));
}

static void
free_table(HashedTable *table)
{

	g_hash_table_unref(table->names);
	g_hash_table_unref(table->names_by_field);
	g_free(table);
}

ColumnHasher *
column_hasher_new(const Config *config)
{
	ColumnHasher *hasher = g_new0(ColumnHasher, 1);
	EVP_MAC *hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
	OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 6), OSSL_PARAM_END};

	hasher->config = config;
	hasher->tables = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) free_table);
	require_success(hmac && (hasher->mac = EVP_MAC_CTX_new(hmac)) && EVP_MAC_CTX_set_params(hasher->mac, digest));
	EVP_MAC_free(hmac);
	return hasher;
}

bool
column_hasher_open(const Config *config, ColumnHasher **hasher, Error *error)
{
	bool is_needed = false;

	ARRAY_EACH (const Rule, rule, config->rules)
		is_needed |= rule->settings.hash_columns != nullptr && rule->settings.hash_columns->len > 0;
	if (is_needed && config->hash_key == nullptr)
		return error_set(error, ERROR_USAGE, "could not hash columns: hash_key is not set");
	*hasher = is_needed ? column_hasher_new(config) : nullptr;
	return true;
}

void
column_hasher_free(ColumnHasher *hasher)
{
	if (hasher == nullptr)
		return;
	EVP_MAC_CTX_free(hasher->mac);
	g_hash_table_unref(hasher->tables);
	buffer_free(&hasher->cleartext);
	buffer_free(&hasher->spare_lines);
	g_free(hasher);
}

void
column_hasher_add_hash(ColumnHasher *hasher, Buffer *out, const char *bytes, size_t len)
{
	const char *key = hasher->config->hash_key;
	unsigned char digest[32];

	require_success(EVP_MAC_init(hasher->mac, (const unsigned char *) key, strlen(key), nullptr) &&
	                EVP_MAC_update(hasher->mac, (const unsigned char *) bytes, len) &&
	                EVP_MAC_final(hasher->mac, digest, nullptr, sizeof(digest)));
	buffer_add_hex(out, digest, sizeof(digest));
}

/* Invalid UTF-8 appears in _exact as \x and hex digits. Its original bytes are hashed, as for any other value. */
static void
decode_hex(Buffer *value)
{
	size_t len = 0;

	for (size_t i = 2; i + 1 < value->len; i += 2)
		value->data[len++] =
		    (char) (g_ascii_xdigit_value(value->data[i]) * 16 + g_ascii_xdigit_value(value->data[i + 1]));
	value->len = len;
}

/* Appends the hash of a JSON string as a JSON string. is_exact means that it comes from _exact. */
static void
add_hashed_string(ColumnHasher *hasher, Span string, bool is_exact, Buffer *out)
{
	hasher->cleartext.len = 0;
	line_unescape(&hasher->cleartext, string);
	if (is_exact)
		decode_hex(&hasher->cleartext);
	buffer_add_char(out, '"');
	column_hasher_add_hash(hasher, out, buffer_text(&hasher->cleartext), hasher->cleartext.len);
	buffer_add_char(out, '"');
}

static void
hash_missing_value(ColumnHasher *hasher, json_object *column)
{
	json_object *exact = json_get_member(column, "fill_exact");
	const char *value = json_get_string(column, "fill");
	g_auto(Buffer) hash = {};

	if (value == nullptr)
		return;
	if (exact != nullptr)
		value = json_dump(exact);
	add_hashed_string(hasher, (Span){value, strlen(value)}, exact != nullptr, &hash);
	json_put_string(column, "fill", buffer_text(&hash));
	json_object_object_del(column, "fill_exact");
}

void
column_hasher_hash_schema(ColumnHasher *hasher, json_object *schema)
{
	json_object *dependencies = json_get_member(schema, "facts");
	bool has_hashed_column = false;
	g_auto(Buffer) dependency = {};

	JSON_ARRAY_EACH (column, json_get_member(schema, "columns"))
		if (json_get_boolean(column, "hashed"))
		{
			hash_missing_value(hasher, column);
			has_hashed_column = true;
		}
	if (!has_hashed_column || dependencies == nullptr)
		return;

	/* No value's text contains a zero byte, so this reveals the hash of no value. */
	buffer_add_text(&dependency, "h:");
	column_hasher_add_hash(hasher, &dependency, "", 1);
	json_push(dependencies, json_object_new_string_len(dependency.data, 2 + 16));
}

bool
column_hasher_is_key_hashed(json_object *schema)
{
	json_object *key = json_get_member(schema, "key");

	JSON_ARRAY_EACH (column, json_get_member(schema, "columns"))
	{
		bool is_key = json_get_length(key) == 0;

		JSON_ARRAY_EACH (attnum, key)
			is_key |= json_object_get_int(attnum) == json_get_integer(column, "attnum");
		if (is_key && json_get_boolean(column, "hashed"))
			return true;
	}
	return false;
}

#define LEAF_MEMBER SPAN_OF(",\"_leaf\":")

/* field includes its quotes, so it has at least two bytes. */
static uint64_t
get_filter_bit(Span field)
{
	return UINT64_C(1) << (field.len * 7 + (unsigned char) field.at[field.len - 2]) % 64;
}

void
column_hasher_register_schema(ColumnHasher *hasher, json_object *schema)
{
	HashedTable *table = g_new(HashedTable, 1);

	*table = (HashedTable){.is_key_hashed = column_hasher_is_key_hashed(schema),
	                       .has_unique_key =
	                           json_get_boolean(schema, "partitioned") && !json_get_boolean(schema, "leaf_keys"),
	                       .names_by_field = g_hash_table_new_full(hash_span, spans_equal, g_free, g_free),
	                       .names = g_hash_table_new_full(hash_span, spans_equal, g_free, nullptr)};
	JSON_ARRAY_EACH (column, json_get_member(schema, "columns"))
	{
		if (!json_get_boolean(column, "hashed"))
			continue;

		Span *field = new_quoted_span(json_get_string(column, "field"));

		table->field_filter |= get_filter_bit(*field);
		g_hash_table_insert(table->names_by_field, field, new_quoted_span(json_get_string(column, "name")));
		g_hash_table_add(table->names, new_quoted_span(json_get_string(column, "name")));
	}
	g_hash_table_insert(hasher->tables, GUINT_TO_POINTER(json_get_integer(schema, "oid")), table);
}

/* Appends _exact without its hashed columns, or nothing if no other remains. */
static void
add_exact_member(const HashedTable *table, Span members, Buffer *out)
{
	bool is_empty = true;

	for (JsonMember member; read_member(&members, &member);)
		if (!g_hash_table_contains(table->names, &member.name))
		{
			if (is_empty)
				buffer_add_text(out, ",\"_exact\":");
			add_member_name(out, is_empty ? '{' : ',', member.name);
			buffer_add(out, member.value.at, member.value.len);
			is_empty = false;
		}
	if (!is_empty)
		buffer_add_char(out, '}');
}

/* The last part of a child's _key stays readable, so that erase can find a key under any child, even a dropped one. */
static bool
add_hashed_child_key(ColumnHasher *hasher, Span key, Buffer *out)
{
	const char *separator = memrchr(key.at, ',', key.len);

	if (key.at[0] != '"' || separator == nullptr)
		return false;

	/* The separator takes the place of the closing quote. */
	add_hashed_string(hasher, (Span){key.at, separator + 1 - key.at}, false, out);
	out->len--;
	buffer_add(out, separator, key.at + key.len - separator);
	return true;
}

/* Copies the members of a row, or of its _old, up to the closing brace, and hashes those that need it. */
static bool
add_members(ColumnHasher *hasher, const HashedTable *table, Span rest, Buffer *out)
{
	bool is_child =
	    !table->has_unique_key && rest.len > LEAF_MEMBER.len && memcmp(rest.at, LEAF_MEMBER.at, LEAF_MEMBER.len) == 0;

	for (JsonMember member; read_member(&rest, &member);)
	{
		bool may_be_hashed = table->field_filter & get_filter_bit(member.name);
		const Span *column_name = may_be_hashed ? g_hash_table_lookup(table->names_by_field, &member.name) : nullptr;
		bool is_hashed_key =
		    table->is_key_hashed && (SPAN_IS(member.name, "\"_key\"") || SPAN_IS(member.name, "\"_old_key\""));
		Span value = member.value;

		if (SPAN_IS(member.name, "\"_exact\""))
		{
			add_exact_member(table, value, out);
			continue;
		}
		add_member_name(out, member.name.at[-1], member.name);
		if (is_hashed_key && is_child)
		{
			if (!add_hashed_child_key(hasher, value, out))
				return false;
		}
		else if (column_name != nullptr || is_hashed_key)
		{
			Span exact = {};

			if (value.at[0] != '"')
				return false;
			if (column_name != nullptr &&
			    memmem(value.at, value.len, replacement_character, strlen(replacement_character)))
				exact = find_member(find_member(rest, SPAN_OF("\"_exact\"")), *column_name);
			add_hashed_string(hasher, exact.len > 0 ? exact : value, exact.len > 0, out);
		}
		else if (!SPAN_IS(member.name, "\"_old\"") || SPAN_IS(value, "{}"))
			buffer_add(out, value.at, value.len);
		else if (!add_members(hasher, table, value, out))
			return false;
	}
	buffer_add_char(out, '}');
	return SPAN_IS(rest, "}");
}

/* The plugin is installed separately, so its schema line alone must never be able to let cleartext through. */
static bool
is_valid_schema(const Config *config, json_object *schema)
{
	json_object *dependencies = json_get_member(schema, "facts");
	const char *schema_name = json_get_string(schema, "schema");
	const char *table_name = json_get_string(schema, "name");
	g_auto(TableSettings) settings = {};

	if (schema_name == nullptr || table_name == nullptr)
		return false;
	config_get_table_settings(config, schema_name, table_name, &settings);
	JSON_ARRAY_EACH (column, json_get_member(schema, "columns"))
	{
		const char *name = json_get_string(column, "name");

		if (name == nullptr || json_get_string(column, "field") == nullptr ||
		    (!json_get_boolean(column, "hashed") && array_contains_string(settings.hash_columns, name)))
			return false;
	}
	return dependencies == nullptr || json_object_is_type(dependencies, json_type_array);
}

static bool
add_schema(ColumnHasher *hasher, Span rest, Buffer *out)
{
	Span value = find_member(rest, SPAN_OF("\"shape\""));
	g_autofree char *json = g_strndup(value.at ?: "", value.len);
	g_autoptr(json_object) schema = json_tokener_parse(json);

	if (!is_valid_schema(hasher->config, schema))
		return false;
	column_hasher_register_schema(hasher, schema);
	column_hasher_hash_schema(hasher, schema);
	buffer_printf(out, ",\"shape\":%s}", json_dump(schema));
	return true;
}

static bool
add_line(ColumnHasher *hasher, const char *line, const LineHead *head, Buffer *out)
{
	Span rest = {head->rest, head->next - 1 - head->rest};
	const HashedTable *table = g_hash_table_lookup(hasher->tables, GUINT_TO_POINTER(head->table));
	bool has_values = head->op <= OP_COPY || head->op == OP_REFUSED;
	bool is_valid = true;

	buffer_add(out, line, head->rest - line);
	if (head->op == OP_SHAPE)
		is_valid = add_schema(hasher, rest, out);
	else if (has_values && (table == nullptr || table->field_filter != 0))
		is_valid = table != nullptr && add_members(hasher, table, rest, out);
	else
		buffer_add(out, rest.at, rest.len);
	buffer_add_char(out, '\n');
	return is_valid;
}

bool
column_hasher_hash_lines(ColumnHasher *hasher, const char *lines, size_t len, Buffer *out, Error *error)
{
	LineHead head;

	for (const char *line = lines; line < lines + len; line = head.next)
		if (!line_parse_head(line, lines + len, &head) || !add_line(hasher, line, &head, out))
		{
			error_set(error, ERROR_REPAIR,
			          "could not hash columns: a line is malformed, or its schema does not mark them");
			return error_set_hint(error, "Install the same release of the plugin and the shipper.");
		}
	return true;
}

bool
column_hasher_hash_buffer(ColumnHasher *hasher, Buffer *lines, Error *error)
{
	if (hasher == nullptr)
		return true;

	Buffer hashed = hasher->spare_lines;
	bool succeeded = column_hasher_hash_lines(hasher, buffer_text(lines), lines->len, &hashed, error);

	line_buffer_reset(lines);
	hasher->spare_lines = *lines;
	*lines = hashed;
	return succeeded;
}
