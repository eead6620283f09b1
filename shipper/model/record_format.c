#include "model/record_format.h"

/* Raise it, and migrate in table_record_parse, when a stored record changes its meaning. */
constexpr int RECORD_FORMAT = 1;

typedef enum FieldType
{
	FIELD_STRING,
	FIELD_BOOLEAN,
	FIELD_INTEGER,
	FIELD_WATERMARK,
	FIELD_POSITION
} FieldType;

/* A scalar member of a structure. It is omitted if it is NULL, false, zero, WATERMARK_NONE or an unset position. */
typedef struct Field
{
	const char *key;
	FieldType type;
	size_t offset;
} Field;

/* clang-format off */
#define FIELD(key, Type, member) \
	{key, _Generic((Type) {}.member, char *: FIELD_STRING, bool: FIELD_BOOLEAN, int64_t: FIELD_INTEGER, \
	               Watermark: FIELD_WATERMARK, Position: FIELD_POSITION), offsetof(Type, member)}

static const Field record_fields[] = {
	FIELD("schema", TableRecord, schema),
	FIELD("name", TableRecord, name),
	FIELD("stem", TableRecord, base_name),
	FIELD("dataset", TableRecord, dataset),
	FIELD("replica", TableRecord, replica),
	FIELD("compacted_dataset", TableRecord, compacted_dataset),
	FIELD("compacted", TableRecord, compacted_name),
	FIELD("log_row_policy", TableRecord, has_log_row_policy),
	FIELD("soft_deletes", TableRecord, has_soft_deletes),
	FIELD("asked", TableRecord, requested_name),
	FIELD("union", TableRecord, union_name),
	FIELD("union_source", TableRecord, union_source),
	FIELD("union_leaf", TableRecord, union_leaf),
	FIELD("union_conflict", TableRecord, union_conflict),
	FIELD("union_unfiltered_below", TableRecord, union_unfiltered_below),
	FIELD("last_member_leaf", TableRecord, last_member_leaf),
	FIELD("member_limit", TableRecord, member_limit),
	FIELD("member_limit_reason", TableRecord, member_limit_reason),
	FIELD("selection_digest", TableRecord, selection_digest),
	FIELD("publication", TableRecord, publication),
	FIELD("patterns_digest", TableRecord, patterns_digest),
	FIELD("layout_digest", TableRecord, layout_digest),
	FIELD("object_names", TableRecord, object_names_digest),
	FIELD("shape_pos", TableRecord, schema_position),
	FIELD("followed", TableRecord, is_active),
	FIELD("blocked", TableRecord, block_reason),
	FIELD("floor", TableRecord, base_copy),
	FIELD("floor_end", TableRecord, base_copy_end),
	FIELD("trimmed", TableRecord, is_trimmed),
	FIELD("log_counted", TableRecord, log_counts.is_exact),
	FIELD("log_rows", TableRecord, log_counts.total),
	FIELD("unmerged_rows", TableRecord, log_counts.unmerged),
	FIELD("base_bound_start", TableRecord, log_bounds.base.start),
	FIELD("base_bound", TableRecord, log_bounds.base.first_partition),
	FIELD("unmerged_bound_start", TableRecord, log_bounds.unmerged.start),
	FIELD("unmerged_bound", TableRecord, log_bounds.unmerged.first_partition),
	FIELD("log_proven_at", TableRecord, log_proven_at),
	FIELD("log_surplus", TableRecord, log_surplus),
	FIELD("past_partitions_end", TableRecord, past_partitions_end),
	FIELD("past_partitions_rows", TableRecord, past_partitions_row_count),
	FIELD("replica_rows", TableRecord, replica_row_count),
	FIELD("trimmed_below", TableRecord, trimmed_below),
	FIELD("log_created_at", TableRecord, log_created_at),
	FIELD("replica_created_at", TableRecord, replica_created_at),
	FIELD("mark_created_at", TableRecord, mark_created_at),
	FIELD("broken_at", TableRecord, gap_limit),
	FIELD("unpublished_at", TableRecord, view_limit),
	FIELD("catalog_limit", TableRecord, catalog_limit),
	FIELD("version_pos", TableRecord, version_position),
	FIELD("held_time", TableRecord, limit_time),
	FIELD("detail", TableRecord, reason),
	FIELD("needs_copy", TableRecord, needs_copy),
	FIELD("allows_difference", TableRecord, allows_difference),
	FIELD("hash_table", TableRecord, hash_table),
	FIELD("copied_at", TableRecord, copied_at),
	FIELD("verified_at", TableRecord, verified_at),
	FIELD("rows_repaired", TableRecord, repaired_row_count),
	FIELD("rows_unexplained", TableRecord, unexplained_row_count),
	FIELD("assumed_natts", TableRecord, assumed_natts),
	FIELD("needs_rebuild", TableRecord, needs_rebuild),
	FIELD("row_filter_digest", TableRecord, row_filter_digest),
	FIELD("unfiltered_rows", TableRecord, has_unfiltered_rows),
	FIELD("scrub", TableRecord, needs_scrub),
	FIELD("scrub_keys", TableRecord, needs_key_scrub),
	FIELD("scrub_below", TableRecord, scrub_below),
	FIELD("key_scrub_below", TableRecord, key_scrub_below),
	FIELD("rescrub_at", TableRecord, rescrub_at),
	FIELD("hash_key_digest", TableRecord, hash_key_digest),
	FIELD("rekeyed_below", TableRecord, rekeyed_below),
	FIELD("rehashed_below", TableRecord, rehashed_below),
	FIELD("unlabeled_below", TableRecord, unlabeled_below),
	FIELD("unknown_history_below", TableRecord, unknown_history_below),
	FIELD("oids_valid_from", TableRecord, oids_valid_from),
	FIELD("sweep_before", TableRecord, purge_below),
	FIELD("has_moves", TableRecord, has_toast_key_changes),
	FIELD("chain_bound", TableRecord, key_chain_bound),
	FIELD("merged", TableRecord, merged),
	FIELD("merged_time", TableRecord, merged_commit_time),
	FIELD("merged_at", TableRecord, merged_at),
	FIELD("viewed_at", TableRecord, views_updated_at),
	FIELD("trimmed_at", TableRecord, trimmed_at),
	FIELD("merge_bytes", TableRecord, mean_merge_bytes),
	FIELD("budget_seconds", TableRecord, budget_seconds),
	FIELD("billed_retry_at", TableRecord, billed_retry_at),
	FIELD("range_start", TableRecord, range_start),
	FIELD("range_interval", TableRecord, range_interval),
	FIELD("segment", TableRecord, segment_cursor.index),
	FIELD("segment_rows", TableRecord, segment_cursor.row_count),
	FIELD("pinned", TableRecord, partition_column),
	FIELD("copies", TableRecord, copy_count),
	FIELD("rows_copied", TableRecord, copied_row_count),
	FIELD("changes", TableRecord, change_count),
	FIELD("dead_letters", TableRecord, dead_letter_count),
	FIELD("bytes_billed", TableRecord, bytes_billed),
	FIELD("former_schema", TableRecord, former_schema),
	FIELD("former_name", TableRecord, former_name),
	FIELD("reselected", TableRecord, is_selection_changed),
	FIELD("staleness", TableRecord, saved_staleness),
	FIELD("expiry_days", TableRecord, expiry_days),
	FIELD("needs_history", TableRecord, has_unchanged_toast),
	{}};

static const Field log_column_fields[] = {
	FIELD("name", LogColumn, name),
	FIELD("source", LogColumn, source_name),
	FIELD("array", LogColumn, is_array),
	FIELD("hashed", LogColumn, is_hashed),
	FIELD("unchanged", LogColumn, has_unchanged_toast),
	FIELD("inexact", LogColumn, has_inexact_values),
	FIELD("hidden", LogColumn, is_restricted),
	FIELD("scrubbed", LogColumn, is_scrubbed),
	FIELD("keyed", LogColumn, is_in_key),
	{}};

static const Field replica_fields[] = {
	FIELD("dataset", ReplicaInfo, dataset),
	FIELD("name", ReplicaInfo, name),
	FIELD("upsert", ReplicaInfo, is_upsert),
	FIELD("other_schema", ReplicaInfo, has_other_schema),
	{}};

static const Field erased_version_fields[] = {
	FIELD("pos", ErasedVersion, position),
	FIELD("repeat_at", ErasedVersion, repeat_at),
	{}};
/* clang-format on */

static const char *const unmerged_keys[CHANGE_KIND_COUNT] = {
    [CHANGE_ANY] = "pending", [CHANGE_REMOVAL] = "pending_removal", [CHANGE_TRUNCATION] = "pending_cut"};

static json_object *
write_fields(const Field *fields, const void *structure)
{
	json_object *json = json_object_new_object();

	for (const Field *field = fields; field->key != nullptr; field++)
	{
		const void *member = (const char *) structure + field->offset;

		if (field->type == FIELD_STRING)
			json_put_string(json, field->key, *(char *const *) member);
		else if (field->type == FIELD_BOOLEAN && *(const bool *) member)
			json_put_boolean(json, field->key, true);
		else if (field->type == FIELD_INTEGER && *(const int64_t *) member != 0)
			json_put_integer(json, field->key, *(const int64_t *) member);
		else if (field->type == FIELD_WATERMARK && !watermark_is_none(*(const Watermark *) member))
			json_put_string(json, field->key, watermark_to_position(*(const Watermark *) member).digits);
		else if (field->type == FIELD_POSITION && ((const Position *) member)->is_set)
			json_put_string(json, field->key, ((const Position *) member)->digits);
	}
	return json;
}

static void
read_fields(const Field *fields, void *structure, json_object *json)
{
	for (const Field *field = fields; field->key != nullptr; field++)
	{
		void *member = (char *) structure + field->offset;

		if (field->type == FIELD_STRING)
			*(char **) member = g_strdup(json_get_string(json, field->key));
		else if (field->type == FIELD_BOOLEAN)
			*(bool *) member = json_get_boolean(json, field->key);
		else if (field->type == FIELD_INTEGER)
			*(int64_t *) member = json_get_integer(json, field->key);
		else if (field->type == FIELD_WATERMARK)
			*(Watermark *) member = watermark_parse(json_get_string(json, field->key));
		else
			*(Position *) member = position_parse(json_get_string(json, field->key));
	}
}

static json_object *
write_log_column(const LogColumn *column)
{
	json_object *json = write_fields(log_column_fields, column);

	json_put_string(json, "kind", kind_get_name(column->kind));
	if (column->target_names != nullptr)
		json_put_strings(json, "targets", column->target_names);

	json_object *bindings = json_put(json, "bindings", json_object_new_array());

	for (unsigned i = 0; i < column->bindings->len; i++)
	{
		ColumnId id = g_array_index(column->bindings, ColumnId, i);
		g_autofree char *binding = g_strdup_printf("%u:%d", id.table, id.attnum);

		json_push(bindings, json_object_new_string(binding));
	}
	return json;
}

/* A schema that is the same object as the previous one is stored as true, so that it is shared again when read. */
static void
write_schema(json_object *json, const char *key, const TableSchema *schema, const TableSchema *previous)
{
	if (schema != nullptr)
		json_put(json, key, schema == previous ? json_object_new_boolean(true) : table_schema_to_json(schema));
}

/* log_indexes maps the name of a log column to its index. */
static bool
read_schema(json_object *json, const char *key, GHashTable *log_indexes, TableSchema **schema,
            const TableSchema *previous, Error *error)
{
	json_object *member = json_get_member(json, key);

	if (member == nullptr)
		return true;
	if (json_object_is_type(member, json_type_boolean))
	{
		*schema = table_schema_ref(previous);
		return previous != nullptr ||
		       error_set(error, ERROR_REPAIR, "could not read the journal: a record's \"%s\" refers to no schema", key);
	}
	if ((*schema = table_schema_from_json(member, error)) == nullptr)
		return false;
	ARRAY_EACH (Column, column, (*schema)->columns)
	{
		void *index;

		if (column->target_name == nullptr || column->log_name == nullptr ||
		    !g_hash_table_lookup_extended(log_indexes, column->log_name, nullptr, &index))
			return error_set(error, ERROR_REPAIR,
			                 "could not read the journal: column \"%s\" of %s.%s has no log column or no target name",
			                 column->name, (*schema)->schema, (*schema)->name);
		column->log_index = GPOINTER_TO_INT(index);
	}
	return true;
}

/* Appends the item to the array with that key, which is omitted while it is empty. */
static json_object *
push_item(json_object *json, const char *key, json_object *item)
{
	return json_push(json_get_member(json, key) ?: json_put(json, key, json_object_new_array()), item);
}

static void
write_history(json_object *json, const TableRecord *record)
{
	ARRAY_EACH (const ReplicaInfo, replica, record->former_replicas)
		write_schema(push_item(json, "former_replicas", write_fields(replica_fields, replica)), "shape",
		             replica->schema, nullptr);
	for (unsigned i = 0; i < record->former_relations->len; i++)
	{
		const FormerRelation *relation = &g_array_index(record->former_relations, FormerRelation, i);
		json_object *item = push_item(json, "former_relations", json_object_new_object());

		json_put_integer(item, "oid", relation->oid);
		json_put_string(item, "end", relation->end.digits);
	}
	for (unsigned i = 0; i < record->erased_versions->len; i++)
		push_item(json, "erased",
		          write_fields(erased_version_fields, &g_array_index(record->erased_versions, ErasedVersion, i)));
}

static bool
read_history(TableRecord *record, json_object *json, GHashTable *log_indexes, Error *error)
{
	JSON_ARRAY_EACH (item, json_get_member(json, "former_relations"))
	{
		FormerRelation relation = {(Oid) json_get_integer(item, "oid"), position_parse(json_get_string(item, "end"))};

		g_array_append_val(record->former_relations, relation);
	}
	JSON_ARRAY_EACH (item, json_get_member(json, "erased"))
	{
		ErasedVersion version;

		read_fields(erased_version_fields, &version, item);
		g_array_append_val(record->erased_versions, version);
	}
	JSON_ARRAY_EACH (item, json_get_member(json, "former_replicas"))
	{
		ReplicaInfo *replica = g_new0(ReplicaInfo, 1);

		g_ptr_array_add(record->former_replicas, replica);
		read_fields(replica_fields, replica, item);
		if (replica->dataset == nullptr || replica->name == nullptr)
			return error_set(error, ERROR_REPAIR, "could not read the journal: a former replica has no name");
		if (!read_schema(item, "shape", log_indexes, &replica->schema, nullptr, error))
			return false;
	}
	return true;
}

json_object *
table_record_to_json(const TableRecord *record)
{
	json_object *json = write_fields(record_fields, record);
	json_object *log_columns = json_put(json, "log_columns", json_object_new_array());
	json_object *removed_leaves = json_put(json, "lost_leaves", json_object_new_array());

	json_put_integer(json, "format", RECORD_FORMAT);
	json_put_string(json, "mode", mode_get_name(record->mode));
	json_put_integer(json, "log_ready", record->has_destination ? record->log_column_count + 1 : 0);
	oid_set_to_json(json, "leaves_to_copy", record->leaves_to_copy);
	if (record->unpolled_leaves->len > 0)
		oid_set_to_json(json, "unpolled_leaves", record->unpolled_leaves);
	if (record->member_leaves->len > 0)
		oid_set_to_json(json, "member_leaves", record->member_leaves);
	oid_set_to_json(json, "former_leaves", record->former_oids);
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		json_push(log_columns, write_log_column(column));
	for (unsigned i = 0; i < record->removed_leaves->len; i++)
	{
		RemovedLeaf removed = g_array_index(record->removed_leaves, RemovedLeaf, i);
		json_object *item = json_push(removed_leaves, json_object_new_object());

		json_put_integer(item, "leaf", removed.leaf);
		json_put_integer(item, "commit", (int64_t) removed.commit_lsn);
		json_put_integer(item, "time", removed.commit_time);
	}
	for (ChangeKind kind = CHANGE_ANY; kind < CHANGE_KIND_COUNT; kind++)
		json_put_boolean(json, unmerged_keys[kind], table_record_has_unmerged(record, kind));
	write_history(json, record);
	if (record->copy_progress != nullptr)
		json_put(json, "copy_progress", copy_progress_to_json(record->copy_progress));
	if (record->dead_letter_count > 0 && !dead_letter_set_is_unknown(&record->dead_letters))
		json_put(json, "unresolved", dead_letter_set_to_json(&record->dead_letters, record->is_active));
	catalog_version_to_json(json, "replay_version", record->replay_version);
	write_schema(json, "shape", record->source_schema, nullptr);
	write_schema(json, "wanted", record->target_schema, record->source_schema);
	write_schema(json, "shown", record->replica_schema, record->target_schema);
	return json;
}

/* Reads the log's columns, and the schemas that refer to them. */
static bool
read_columns(TableRecord *record, json_object *json, Error *error)
{
	g_autoptr(GHashTable) log_indexes = g_hash_table_new(g_str_hash, g_str_equal);
	int64_t log_ready = json_get_integer(json, "log_ready");

	JSON_ARRAY_EACH (item, json_get_member(json, "log_columns"))
	{
		int i = (int) record->log_columns->len;
		LogColumn *column = table_record_add_log_column(record);

		read_fields(log_column_fields, column, item);
		if (json_get_member(item, "targets") != nullptr)
			column->target_names = json_get_strings(item, "targets");
		kind_from_name(json_get_string(item, "kind") ?: "", &column->kind);
		JSON_ARRAY_EACH (binding, json_get_member(item, "bindings"))
		{
			char *end;
			ColumnId id = {(Oid) strtoul(json_object_get_string(binding) ?: "", &end, 10)};

			id.attnum = *end == ':' ? (int) strtol(end + 1, nullptr, 10) : 0;
			g_array_append_val(column->bindings, id);
		}
		if (column->name == nullptr)
			return error_set(error, ERROR_REPAIR, "could not read the journal: log column %d of a record has no name",
			                 i);
		g_hash_table_insert(log_indexes, column->name, GINT_TO_POINTER(i));
	}
	record->has_destination = log_ready > 0;
	record->log_column_count = log_ready > 0 ? (int) MIN(log_ready - 1, record->log_columns->len) : 0;
	return read_history(record, json, log_indexes, error) &&
	       read_schema(json, "shape", log_indexes, &record->source_schema, nullptr, error) &&
	       read_schema(json, "wanted", log_indexes, &record->target_schema, record->source_schema, error) &&
	       read_schema(json, "shown", log_indexes, &record->replica_schema, record->target_schema, error);
}

static void
read_dead_letters(TableRecord *record, json_object *json)
{
	record->dead_letters = dead_letter_set_from_json(json);
	if (json == nullptr && record->dead_letter_count > 0)
		record->dead_letters.last_untracked = watermark_to_position((Watermark){});
}

TableRecord *
table_record_parse(const char *json, Watermark flushed, Error *error)
{
	g_autoptr(json_object) object = json_tokener_parse(json);
	g_autoptr(TableRecord) record = table_record_new(nullptr, nullptr);

	if (json_get_integer(object, "format") != RECORD_FORMAT)
	{
		error_set(error, ERROR_REPAIR, "could not read the journal: a record has format %d, not %d",
		          (int) json_get_integer(object, "format"), RECORD_FORMAT);
		error_set_hint(error, "run the release of wal2bq that wrote it, or a later one");
		return nullptr;
	}
	read_fields(record_fields, record, object);
	read_dead_letters(record, json_get_member(object, "unresolved"));
	record->replay_version = catalog_version_from_json(object, "replay_version");
	record->copy_progress = copy_progress_from_json(json_get_member(object, "copy_progress"));
	g_array_unref(record->leaves_to_copy);
	g_array_unref(record->unpolled_leaves);
	g_array_unref(record->former_oids);
	g_array_unref(record->member_leaves);
	record->member_leaves = oid_set_from_json(object, "member_leaves");
	record->leaves_to_copy = oid_set_from_json(object, "leaves_to_copy");
	record->unpolled_leaves = oid_set_from_json(object, "unpolled_leaves");
	record->former_oids = oid_set_from_json(object, "former_leaves");
	JSON_ARRAY_EACH (item, json_get_member(object, "lost_leaves"))
	{
		RemovedLeaf removed = {(Oid) json_get_integer(item, "leaf"), (Lsn) json_get_integer(item, "commit"),
		                       json_get_integer(item, "time")};

		g_array_append_val(record->removed_leaves, removed);
	}
	for (Mode mode = MODE_MERGE; mode <= MODE_UPSERT; mode++)
		if (string_equal(json_get_string(object, "mode"), mode_get_name(mode)))
			record->mode = mode;
	for (ChangeKind kind = CHANGE_ANY; kind < CHANGE_KIND_COUNT; kind++)
		if (json_get_boolean(object, unmerged_keys[kind]))
			record->unmerged[kind] = flushed;
	return read_columns(record, object, error) ? g_steal_pointer(&record) : nullptr;
}
