#include "postgres/ddl_messages.h"

#include "model/ddl_report.h"
#include "postgres/catalog_names.h"
#include "postgres/commit_visibility.h"
#include "postgres/event_triggers.h"
#include "postgres/row_schema.h"

constexpr Oid FIRST_USER_OID = 16384;

struct DdlMessages
{
	Source *source;
	Buffer *out;
	CatalogGetter *get_catalog;
	void *context;

	EventTriggers triggers;
	VisibleCommits trigger_commits; /* those that triggers reflects */

	Lsn commit_lsn;
	uint32_t xid;
	GHashTable *versions; /* from OID to CatalogVersion, for this transaction */
};

DdlMessages *
ddl_messages_new(Source *source, Buffer *out, CatalogGetter *get_catalog, void *context)
{
	DdlMessages *messages = g_new(DdlMessages, 1);

	*messages = (DdlMessages){source, out, get_catalog, context};
	messages->versions = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) catalog_version_unref);
	return messages;
}

void
ddl_messages_free(DdlMessages *messages)
{
	if (messages == nullptr)
		return;
	event_triggers_clear(&messages->triggers);
	visible_commits_clear(&messages->trigger_commits);
	g_hash_table_unref(messages->versions);
	g_free(messages);
}

void
ddl_messages_begin_transaction(DdlMessages *messages, Lsn commit_lsn, uint32_t xid)
{
	messages->commit_lsn = commit_lsn;
	messages->xid = xid;
	if (g_hash_table_size(messages->versions) > 0)
		g_hash_table_remove_all(messages->versions);
}

CatalogVersion *
ddl_messages_find_version(const DdlMessages *messages, Oid oid)
{
	return catalog_version_ref(g_hash_table_lookup(messages->versions, GUINT_TO_POINTER(oid)))
	           ?: version_history_find(messages->source->version_history, oid, messages->commit_lsn);
}

/* A table that is not replicated ignores the line, so a report without rows needs no catalog. rows may be NULL. */
static void
add_report_line(const DdlMessages *messages, Oid oid, json_object *report, const RowSchema *rows,
                const LinePosition *position)
{
	RelationSchema unnamed = {.oid = oid};
	g_auto(Buffer) members = {};

	buffer_printf(&members, ",\"report\":%s", json_dump(report));
	if (rows != nullptr)
	{
		buffer_add_text(&members, ",\"shape\":");
		row_schema_add_object(rows, &members);
	}
	relation_schema_prepare(&unnamed);
	line_add_ddl(messages->out, &unnamed, position, buffer_text(&members));
	buffer_free(&unnamed.prepared);
}

void
ddl_messages_add_assumption(DdlMessages *messages, Oid oid, int natts, const LinePosition *position)
{
	g_autoptr(json_object) report = json_object_new_object();

	json_put_integer(report, "assumed_natts", natts);
	add_report_line(messages, oid, report, nullptr, position);
}

static uint32_t
get_uint32(json_object *array, int index)
{
	return (uint32_t) json_object_get_int64(json_get_item(array, index));
}

static void
decode_removal(const DdlMessages *messages, json_object *body, const LinePosition *position)
{
	g_autoptr(OidSet) ancestry = oid_set_from_json(body, "ancestry");
	g_autoptr(json_object) report = json_object_new_object();

	json_put(report, "removed", json_object_get(json_get_member(body, "oids")));
	OID_SET_EACH (oid, ancestry)
		add_report_line(messages, oid, report, nullptr, position);
}

/* The membership is that of table_version.c, for each ancestor that may be the selected table. */
static void
decode_creation(const DdlMessages *messages, json_object *body, const LinePosition *position)
{
	json_object *ancestry = json_get_member(body, "ancestry");
	json_object *attach_xids = json_get_member(body, "attach_xids");
	uint64_t hash = 0;

	for (int i = 0; i + 1 < json_get_length(ancestry); i++)
	{
		g_autoptr(json_object) report = json_object_new_object();

		hash += hash_leaf_storage(get_uint32(ancestry, i), get_uint32(attach_xids, i));
		json_put_integer(report, "created", get_uint32(ancestry, 0));
		json_put_integer(report, "membership", (int64_t) (hash >> 32));
		add_report_line(messages, get_uint32(ancestry, i + 1), report, nullptr, position);
	}
}

static void
decode_rewrite(const DdlMessages *messages, json_object *body, const LinePosition *position)
{
	g_autoptr(OidSet) ancestry = oid_set_from_json(body, "ancestry");

	OID_SET_EACH (oid, ancestry)
	{
		RelationSchema unnamed = {.oid = oid};

		relation_schema_prepare(&unnamed);
		line_add_stale(messages->out, &unnamed, position, "it was rewritten", nullptr);
		buffer_free(&unnamed.prepared);
	}
}

static bool
is_published(const SelectedTable *table, json_object *column)
{
	const char *generated = json_get_string(column, "generated") ?: "";

	return generated[0] == '\0' ||
	       (generated[0] == 's' && table->publication != nullptr && table->publication->publishes_generated);
}

/* Sets layout to the Relation message that would follow the statement, and returns the attributes. */
static CatalogVersion *
read_columns(const SelectedTable *table, json_object *relation, MessageLayout *layout)
{
	json_object *columns = json_get_member(relation, "columns");
	CatalogVersion *version = catalog_version_new((int) json_get_integer(relation, "natts"));

	*layout = (MessageLayout){.identity = table->relation->identity,
	                          .columns = g_array_new(false, false, sizeof(MessageColumn)),
	                          .attnums = g_new(int, json_get_length(columns) + 1),
	                          .natts = version->natts};
	JSON_ARRAY_EACH (column, columns)
	{
		AttributeVersion attribute = {(int) json_get_integer(column, "attnum"),
		                              (uint32_t) json_get_integer(column, "xmin"),
		                              (Oid) json_get_integer(column, "type"), (int) json_get_integer(column, "length"),
		                              is_published(table, column)};
		MessageColumn sent = {json_get_string(column, "name") ?: "", attribute.type,
		                      (int32_t) json_get_integer(column, "typmod")};

		g_array_append_val(version->attributes, attribute);
		if (!attribute.is_published)
			continue;
		layout->attnums[layout->columns->len] = attribute.attnum;
		g_array_append_val(layout->columns, sent);
	}
	return version;
}

static bool
has_valid_attnums(const CatalogVersion *version, const SelectedTable *table)
{
	int previous = 0;

	for (unsigned i = 0; i < version->attributes->len; i++)
	{
		int attnum = g_array_index(version->attributes, AttributeVersion, i).attnum;

		if (attnum <= previous)
			return false;
		previous = attnum;
	}
	return previous <= version->natts && version->natts <= table->schema.natts;
}

/* The relations of the message that store the table's rows. The array borrows them. */
static GPtrArray *
list_leaves(json_object *relations, Oid oid)
{
	GPtrArray *leaves = g_ptr_array_new();

	JSON_ARRAY_EACH (relation, relations)
	{
		g_autoptr(OidSet) ancestry = oid_set_from_json(relation, "ancestry");

		if (oid_set_contains(ancestry, oid) && !string_equal(json_get_string(relation, "kind"), "p"))
			g_ptr_array_add(leaves, relation);
	}
	return leaves;
}

static void
add_files(CatalogVersion *version, const GPtrArray *leaves)
{
	ARRAY_EACH (json_object, leaf, leaves)
	{
		LeafVersion item = {(Oid) json_get_integer(leaf, "oid"), (uint32_t) json_get_integer(leaf, "filenode"),
		                    (Oid) json_get_integer(leaf, "toast")};

		g_array_append_val(version->leaves, item);
	}
	catalog_version_sort(version);
}

/* The search starts at likely_index. */
static const char *
find_missing_value(json_object *leaf, const char *name, int likely_index)
{
	json_object *columns = json_get_member(leaf, "columns");
	int count = json_get_length(columns);

	for (int i = 0; i < count; i++)
	{
		json_object *column = json_get_item(columns, (likely_index + i) % count);

		if (string_equal(json_get_string(column, "name"), name))
			return json_get_string(column, "missing_value");
	}
	return nullptr;
}

/*
 * Those of the present catalog, which schema has so far, may have been removed by VACUUM FULL or with their column. But
 * only they show whether an enum or a composite type still prints a value as the statement did.
 */
static void
set_missing_values(RelationSchema *schema, const SelectedTable *table, const GPtrArray *leaves)
{
	for (int i = 0; i < schema->column_count; i++)
	{
		RelationColumn *column = &schema->columns[i];
		const AttributeVersion *present = catalog_version_find_attribute(table->version, column->attnum);
		const char *reported = leaves->len > 0 ? find_missing_value(leaves->pdata[0], column->name, i) : nullptr;

		column->missing_value_unknown =
		    present != nullptr && present->type >= FIRST_USER_OID && !string_equal(column->missing_value, reported);
		column->missing_value = reported;
		ARRAY_EACH (json_object, leaf, leaves)
			column->missing_value_unknown |=
			    !string_equal(column->missing_value, find_missing_value(leaf, column->name, i));
	}
}

/* Makes the statement a lower bound for the Relation messages that follow. */
static void
record_version(DdlMessages *messages, Oid oid, const DdlReport *report)
{
	VersionHistory *history = messages->source->version_history;
	g_autoptr(CatalogVersion) earlier = ddl_messages_find_version(messages, oid);

	if (earlier == nullptr || earlier->attributes->len == 0 || earlier->natts > report->version->natts)
		return;

	g_autoptr(CatalogVersion) with_files = ddl_report_apply_files(report, earlier);
	g_autoptr(CatalogVersion) version = ddl_report_apply_attributes(report, with_files);

	/* A replay of this transaction starts before the statement, so the history has it only for later ones. */
	version_history_add(history, oid, messages->commit_lsn + 1, version);

	/* A later statement of the transaction can alter an attribute again, and leave the same xmin. */
	CatalogVersion *uncommitted = ddl_report_apply_attributes(report, version);

	for (unsigned i = 0; i < uncommitted->attributes->len; i++)
	{
		AttributeVersion *attribute = &g_array_index(uncommitted->attributes, AttributeVersion, i);

		if ((int32_t) (attribute->xmin - messages->xid) >= 0)
			attribute->xmin = 0;
	}
	g_hash_table_insert(messages->versions, GUINT_TO_POINTER(oid), uncommitted);
}

/* relation is the table's item of relations. */
static bool
add_column_report(DdlMessages *messages, const Catalog *catalog, const SelectedTable *table, json_object *relation,
                  json_object *relations, const LinePosition *position, Error *error)
{
	g_autoptr(GPtrArray) leaves = list_leaves(relations, table->schema.oid);
	g_autoptr(json_object) report = json_object_new_object();
	MessageLayout layout;
	g_autoptr(CatalogVersion) version = read_columns(table, relation, &layout);
	RowSchema rows = {};
	const char *reason = nullptr;
	bool is_valid = has_valid_attnums(version, table);
	bool succeeded = !is_valid || row_schema_build(&rows, catalog, table, &layout, &reason, error);

	if (succeeded && is_valid && reason == nullptr)
	{
		add_files(version, leaves);
		set_missing_values(&rows.schema, table, leaves);
		record_version(messages, table->schema.oid, &(DdlReport){version});
		catalog_version_to_json(report, "version", version);
		json_put_string(report, "previous", json_get_string(relation, "previous"));
		add_report_line(messages, table->schema.oid, report, &rows, position);
	}
	row_schema_clear(&rows);
	message_layout_clear(&layout);
	return succeeded;
}

/* Under a column rule, only the server's own catalog and Relation messages may decide which column a value is in. */
static bool
accepts_column_reports(const Catalog *catalog, const SelectedTable *table)
{
	return table != nullptr && table->skip_reason == SKIP_NONE && !table->version->has_column_list &&
	       (table->schema.partitioned || table->children->len == 0) &&
	       !relation_is_covered_by_policy(catalog->source->column_policy, table->relation);
}

static bool
has_ancestor_in(json_object *relation, const OidSet *oids)
{
	JSON_ARRAY_EACH (ancestor, json_get_member(relation, "ancestry"))
		if (oid_set_contains(oids, (Oid) json_object_get_int64(ancestor)))
			return true;
	return false;
}

/* Each relation precedes its partitions, which are tables of their own only if it is not. */
static bool
decode_columns(DdlMessages *messages, json_object *body, const LinePosition *position, Error *error)
{
	json_object *relations = json_get_member(body, "relations");
	g_autoptr(OidSet) tables = oid_set_new();

	JSON_ARRAY_EACH (relation, relations)
	{
		Oid oid = (Oid) json_get_integer(relation, "oid");

		/* The statement may hold no lock on a relation that it has not altered. */
		if (oid == 0 || !json_get_boolean(relation, "is_altered") || has_ancestor_in(relation, tables))
			continue;

		g_autoptr(Catalog) catalog = messages->get_catalog(messages->context, oid, error);

		if (catalog == nullptr)
			return false;

		const SelectedTable *table = catalog_find_table(catalog, oid);

		if (table != nullptr)
			oid_set_add(tables, oid);
		if (accepts_column_reports(catalog, table) &&
		    !add_column_report(messages, catalog, table, relation, relations, position, error))
			return false;
	}
	return true;
}

/* A read from after the commit shows whether a trigger was disabled during the transaction. */
static bool
refresh_triggers(DdlMessages *messages, Error *error)
{
	Source *source = messages->source;

	return visible_commits_contain(&messages->trigger_commits, messages->commit_lsn, messages->xid) ||
	       (visible_commits_wait(source, messages->commit_lsn, messages->xid, error) &&
	        visible_commits_read(source, &messages->trigger_commits, error) &&
	        event_triggers_read(source, &messages->triggers, error));
}

bool
ddl_messages_decode(DdlMessages *messages, const PgoutputMessage *message, const LinePosition *position, Error *error)
{
	if (!message->is_transactional || !string_equal(message->prefix, DDL_MESSAGE_PREFIX))
		return true;
	if (!refresh_triggers(messages, error))
		return false;

	g_autoptr(json_object) body =
	    event_triggers_verify_message(&messages->triggers, messages->xid, message->content, message->content_len);
	const char *event = json_get_string(body, "event");

	if (string_equal(event, "rewrite"))
		decode_rewrite(messages, body, position);
	else if (string_equal(event, "create"))
		decode_creation(messages, body, position);
	else if (string_equal(event, "remove"))
		decode_removal(messages, body, position);
	return !string_equal(event, "columns") || decode_columns(messages, body, position, error);
}
