#include "interop/datastream_files.h"

#include "common/log.h"
#include "config/document.h"
#include "config/values.h"

typedef enum FieldType
{
	FIELD_STRING,
	FIELD_NUMBER,
	FIELD_BOOLEAN,
	FIELD_MESSAGE,
	FIELD_IGNORED
} FieldType;

typedef struct Field Field;

struct Field
{
	const char *name;
	FieldType type;
	bool is_repeated;
	bool is_required;
	const Field *message;
	const char *warning; /* why an ignored field is not imported; NULL if it is only descriptive */
};

/* clang-format off */
#define UNSUPPORTED(name, reason) {name, FIELD_IGNORED, .warning = reason}
#define REQUIRED(name, type) {name, type, .is_required = true}
#define MESSAGE(name, fields) {name, FIELD_MESSAGE, .message = fields}
#define REQUIRED_MESSAGE(name, fields) {name, FIELD_MESSAGE, .message = fields, .is_required = true}
#define LIST_OF(name, fields) {name, FIELD_MESSAGE, .message = fields, .is_repeated = true}

/* The parts of google.cloud.datastream.v1 that a stream from PostgreSQL to BigQuery can have. */
static const Field empty[] = {{}};

static const Field column[] = {
	REQUIRED("column", FIELD_STRING),
	{"dataType", FIELD_IGNORED}, {"length", FIELD_IGNORED}, {"precision", FIELD_IGNORED}, {"scale", FIELD_IGNORED},
	{"primaryKey", FIELD_IGNORED}, {"nullable", FIELD_IGNORED}, {"ordinalPosition", FIELD_IGNORED}, {}};
static const Field table[] = {REQUIRED("table", FIELD_STRING), LIST_OF("postgresqlColumns", column), {}};
static const Field schema[] = {REQUIRED("schema", FIELD_STRING), LIST_OF("postgresqlTables", table), {}};
static const Field objects[] = {LIST_OF("postgresqlSchemas", schema), {}};
static const Field source[] = {
	MESSAGE("includeObjects", objects),
	MESSAGE("excludeObjects", objects),
	{"replicationSlot", FIELD_STRING},
	{"publication", FIELD_STRING},
	{"maxConcurrentBackfillTasks", FIELD_NUMBER}, {}};

static const Field single_dataset[] = {REQUIRED("datasetId", FIELD_STRING), {}};
static const Field dataset_template[] = {
	{"location", FIELD_STRING}, {"datasetIdPrefix", FIELD_STRING}, {"kmsKeyName", FIELD_STRING}, {}};
static const Field hierarchy[] = {{"projectId", FIELD_STRING}, MESSAGE("datasetTemplate", dataset_template), {}};
static const Field destination[] = {
	MESSAGE("singleTargetDataset", single_dataset),
	MESSAGE("sourceHierarchyDatasets", hierarchy),
	{"dataFreshness", FIELD_STRING},
	MESSAGE("merge", empty),
	MESSAGE("appendOnly", empty),
	UNSUPPORTED("blmtConfig", "wal2bq writes native tables, not Iceberg ones"), {}};

static const Field table_name[] = {REQUIRED("schema", FIELD_STRING), REQUIRED("table", FIELD_STRING), {}};
static const Field identifier[] = {REQUIRED_MESSAGE("postgresqlIdentifier", table_name), {}};
static const Field object_filter[] = {REQUIRED_MESSAGE("sourceObjectIdentifier", identifier), {}};
static const Field clustering[] = {{"columns", FIELD_STRING, .is_repeated = true}, {}};
static const Field time_partition[] = {
	REQUIRED("column", FIELD_STRING), {"partitioningTimeGranularity", FIELD_STRING}, {}};
static const Field range_partition[] = {
	REQUIRED("column", FIELD_STRING), {"start", FIELD_NUMBER}, {"end", FIELD_NUMBER}, {"interval", FIELD_NUMBER}, {}};
static const Field partitioning[] = {
	MESSAGE("timeUnitPartition", time_partition),
	MESSAGE("integerRangePartition", range_partition),
	{"requirePartitionFilter", FIELD_BOOLEAN},
	UNSUPPORTED("ingestionTimePartition", "a replica is partitioned by one of its columns; the log is by arrival"), {}};
static const Field customization[] = {
	MESSAGE("bigqueryClustering", clustering), MESSAGE("bigqueryPartitioning", partitioning), {}};
static const Field rule_set[] = {
	REQUIRED_MESSAGE("objectFilter", object_filter),
	LIST_OF("customizationRules", customization), {}};

#define RESOURCE_FIELDS \
	{"name", FIELD_STRING}, {"displayName", FIELD_IGNORED}, {"createTime", FIELD_IGNORED}, {"updateTime", FIELD_IGNORED}, \
	{"satisfiesPzs", FIELD_IGNORED}, {"satisfiesPzi", FIELD_IGNORED}, \
	UNSUPPORTED("labels", "they label Datastream's own resource; \"labels\" in the configuration labels tables")

static const Field verification[] = {
	{"caCertificate", FIELD_STRING},
	UNSUPPORTED("serverCertificateHostname", "give it as \"host\", beside \"hostaddr\" and \"sslmode\": \"verify-full\""),
	UNSUPPORTED("clientCertificate", "give its path as \"sslcert\" in \"source\""),
	UNSUPPORTED("clientKey", "give its path as \"sslkey\" in \"source\""), {}};
static const Field ssl[] = {
	MESSAGE("serverVerification", verification),
	MESSAGE("serverAndClientVerification", verification), {}};
static const Field profile[] = {
	{"hostname", FIELD_STRING}, {"port", FIELD_NUMBER}, {"username", FIELD_STRING}, {"database", FIELD_STRING},
	{"secretManagerStoredPassword", FIELD_STRING},
	MESSAGE("sslConfig", ssl),
	UNSUPPORTED("password", "a password is never printed; set PGPASSWORD, or name a secret in \"source\""), {}};
static const Field connection_profile[] = {
	MESSAGE("postgresqlProfile", profile),
	{"bigqueryProfile", FIELD_IGNORED},
	UNSUPPORTED("staticServiceIpConnectivity", "let the shipper's address reach the database"),
	UNSUPPORTED("forwardSshConnectivity", "run the shipper where it can reach the database"),
	UNSUPPORTED("privateConnectivity", "run the shipper where it can reach the database"),
	RESOURCE_FIELDS, {}};

static const Field source_config[] = {
	REQUIRED_MESSAGE("postgresqlSourceConfig", source),
	{"sourceConnectionProfile", FIELD_IGNORED}, {}};
static const Field destination_config[] = {
	REQUIRED_MESSAGE("bigqueryDestinationConfig", destination),
	{"destinationConnectionProfile", FIELD_IGNORED}, {}};
static const Field backfill_all[] = {MESSAGE("postgresqlExcludedObjects", objects), {}};
static const Field stream[] = {
	MESSAGE("sourceConfig", source_config),
	MESSAGE("destinationConfig", destination_config),
	MESSAGE("backfillAll", backfill_all),
	MESSAGE("backfillNone", empty),
	LIST_OF("ruleSets", rule_set),
	{"state", FIELD_IGNORED}, {"errors", FIELD_IGNORED}, {"lastRecoveryTime", FIELD_IGNORED},
	UNSUPPORTED("customerManagedEncryptionKey", "it is for Datastream's own storage; \"kms_key\" is for datasets"),
	RESOURCE_FIELDS, {}};
/* clang-format on */

/* Proto JSON allows both camelCase and snake_case. */
static bool
names_match(const char *key, const char *name)
{
	for (; *key != '\0'; key++)
		if (*key != '_' && g_ascii_tolower(*key) != g_ascii_tolower(*name++))
			return false;
	return *name == '\0';
}

static const Field *
find_field(const Field *message, const char *key)
{
	for (const Field *field = message; field->name != nullptr; field++)
		if (names_match(key, field->name))
			return field;
	return nullptr;
}

/* An unknown key is rejected, since a mistyped excludeObjects would otherwise replicate what it should exclude. */
static bool
reject_key(const Field *message, const char *key, Error *error)
{
	const char *nearest = nullptr;

	for (const Field *field = message; field->name != nullptr; field++)
		nearest = options_get_closer_name(key, nearest, field->name);
	error_set(error, ERROR_USAGE, "unknown key \"%.200s\"", key);
	if (nearest != nullptr)
		return error_set_hint(error, "Did you mean \"%s\"?", nearest);
	return error_set_hint(error,
	                      "Only streams from PostgreSQL to BigQuery can be imported. If this is one, remove the key.");
}

static bool read_message(const Field *message, json_object *in, json_object *out, Error *error);

/* Appends the checked value to an array. */
static bool
read_value(const Field *field, json_object *value, json_object *values, Error *error)
{
	bool is_string = json_object_is_type(value, json_type_string);
	int64_t number = 0;

	switch (field->type)
	{
		case FIELD_MESSAGE:
			return read_message(field->message, value, json_push(values, json_object_new_object()), error);
		case FIELD_NUMBER:
			return value_read_integer(&(Option){.size = sizeof(number), .min = -INT64_MAX, .max = INT64_MAX}, value,
			                          &number, error) &&
			       json_push(values, json_object_new_int64(number));
		case FIELD_BOOLEAN:
			if (!json_object_is_type(value, json_type_boolean))
				return options_set_type_error("true or false without quotes", value, error);
			break;
		default:
			if (!is_string || *json_object_get_string(value) == '\0')
				return options_set_type_error("a name in quotes", value, error);
	}
	return json_push(values, json_object_get(value));
}

static bool
read_field(const Field *field, json_object *value, json_object *out, Error *error)
{
	if (json_get_member(out, field->name) != nullptr)
		return error_set(error, ERROR_USAGE, "it is given twice, in two spellings");
	if (field->is_repeated && !json_object_is_type(value, json_type_array))
		return options_set_type_error("a list", value, error);

	g_autoptr(json_object) values = json_object_new_array();

	for (int i = 0; i < (field->is_repeated ? json_get_length(value) : 1); i++)
		if (!read_value(field, field->is_repeated ? json_get_item(value, i) : value, values, error))
			return false;
	json_put(out, field->name, json_object_get(field->is_repeated ? values : json_get_item(values, 0)));
	return true;
}

static bool
read_message(const Field *message, json_object *in, json_object *out, Error *error)
{
	if (!json_object_is_type(in, json_type_object))
		return options_set_type_error("an object between { and }", in, error);
	json_object_object_foreach (in, key, value)
	{
		const Field *field = find_field(message, key);

		if (field == nullptr)
			return reject_key(message, key, error);

		/* In proto JSON a null or an empty string is a field that is not set. */
		if (value == nullptr ||
		    (json_object_is_type(value, json_type_string) && json_object_get_string_len(value) == 0))
			continue;
		if (field->warning != nullptr)
			log_warning("%s is not carried over: %s", field->name, field->warning);
		if (field->type != FIELD_IGNORED && !read_field(field, value, out, error))
			return options_prefix_error(error, key);
	}
	for (const Field *field = message; field->name != nullptr; field++)
		if (field->is_required && json_get_member(out, field->name) == nullptr)
			return error_set(error, ERROR_USAGE, "\"%s\" is missing", field->name);
	return true;
}

/* The message type that defines the most of the file's keys. */
static const Field *
detect_file_type(json_object *file)
{
	static const Field *const kinds[] = {source,        destination,        stream, connection_profile, profile,
	                                     source_config, destination_config, objects};
	const Field *best = nullptr;
	int best_count = 0;

	for (int i = 0; i < COUNT_OF(kinds); i++)
	{
		int known_count = 0;

		json_object_object_foreach (file, key, value)
			known_count += find_field(kinds[i], key) != nullptr && value != nullptr;
		if (known_count > best_count)
		{
			best = kinds[i];
			best_count = known_count;
		}
	}
	return best;
}

static bool
add_part(json_object *merged, const char *name, json_object *part, Error *error)
{
	if (part != nullptr && json_get_member(merged, name) != nullptr)
		return error_set(error, ERROR_USAGE, "an earlier file already gives the stream's %s", name);
	return part == nullptr || json_put(merged, name, json_object_get(part));
}

static bool
merge_file(json_object *merged, const Field *kind, json_object *file, Error *error)
{
	json_object *source_part = json_get_member(json_get_member(file, "sourceConfig") ?: file, "postgresqlSourceConfig");
	json_object *destination_part =
	    json_get_member(json_get_member(file, "destinationConfig") ?: file, "bigqueryDestinationConfig");

	if (kind == objects)
	{
		log_warning("a file with only postgresqlSchemas is read as the objects excluded from the backfill");
		return add_part(merged, "notBackfilled", file, error);
	}
	return add_part(merged, "source", kind == source ? file : source_part, error) &&
	       add_part(merged, "destination", kind == destination ? file : destination_part, error) &&
	       add_part(merged, "profile", kind == profile ? file : json_get_member(file, "postgresqlProfile"), error) &&
	       add_part(merged, "name", kind == stream ? json_get_member(file, "name") : nullptr, error) &&
	       add_part(merged, "notBackfilled",
	                json_get_member(json_get_member(file, "backfillAll"), "postgresqlExcludedObjects"), error) &&
	       add_part(merged, "backfillNone", json_get_member(file, "backfillNone"), error) &&
	       add_part(merged, "ruleSets", json_get_member(file, "ruleSets"), error);
}

static bool
merge_document(json_object *merged, json_object *document, Error *error)
{
	g_autoptr(json_object) file = json_object_new_object();
	bool is_array = json_object_is_type(document, json_type_array);
	const Field *kind = is_array ? stream : detect_file_type(document);

	if (kind == nullptr)
		return error_set(error, ERROR_USAGE, "this is not part of a Datastream stream from PostgreSQL to BigQuery");
	return (is_array ? read_field(find_field(stream, "ruleSets"), document, file, error)
	                 : read_message(kind, document, file, error)) &&
	       merge_file(merged, kind, file, error);
}

/* Some examples in Datastream's documentation omit commas. */
static char *
add_missing_commas(const char *json)
{
	Buffer out = {};
	bool is_after_value = false;
	size_t length;

	for (const char *token = json; *token != '\0'; token += length)
	{
		length = document_get_token_length(token);
		if (is_after_value && strchr("\"{", *token) != nullptr)
			buffer_add_char(&out, ',');
		if (!document_is_blank_token(token))
			is_after_value = strchr("{[:,", *token) == nullptr;
		buffer_add(&out, token, length);
	}
	return buffer_text(&out);
}

static bool
merge_path(json_object *merged, const char *path, Error *error)
{
	g_auto(Buffer) content = {};

	if (!document_read_text(path, &content, error))
		return false;

	g_autofree char *json = add_missing_commas(buffer_text(&content));
	g_autoptr(json_object) document = document_parse_json(path, json, error);

	return document != nullptr && (merge_document(merged, document, error) || options_prefix_error(error, path));
}

json_object *
datastream_read_files(const GPtrArray *paths, Error *error)
{
	g_autoptr(json_object) merged = json_object_new_object();

	ARRAY_EACH (const char, path, paths)
		if (!merge_path(merged, path, error))
			return nullptr;
	return g_steal_pointer(&merged);
}
