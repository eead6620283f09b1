#include "model/record_history.h"

#include "common/digest.h"

/* A table that is recreated every day would otherwise grow its record without limit. */
constexpr unsigned MAX_FORMER_RELATIONS = 1000;

static ReplicaInfo *
find_replica(const GPtrArray *replicas, const char *dataset, const char *name)
{
	ARRAY_EACH (ReplicaInfo, replica, replicas)
		if (string_equal(replica->dataset, dataset) && string_equal(replica->name, name))
			return replica;
	return nullptr;
}

/* The table that has the replica's name now. In append mode, that is one which an earlier mode has left. */
static ReplicaInfo *
describe_current_replica(const TableRecord *record)
{
	const ReplicaInfo *former = find_replica(record->former_replicas, record->dataset, record->replica);
	bool is_written = record->mode != MODE_APPEND && record->replica_schema != nullptr;
	bool is_upsert = record->mode == MODE_UPSERT;
	ReplicaInfo info = {record->dataset, record->replica, .is_upsert = is_upsert, .has_other_schema = true};

	if (is_written)
	{
		info.schema = record->replica_schema;
		info.has_other_schema =
		    record->needs_rebuild || record->purge_below.is_set ||
		    (is_upsert && !table_schema_columns_equal(record->replica_schema, record->source_schema));
	}
	else if (is_upsert && record->has_destination)
		info.schema = record->source_schema;
	else if (former != nullptr)
	{
		info.schema = former->schema;
		info.is_upsert = former->is_upsert;
		info.has_other_schema = former->has_other_schema || record->mode != MODE_APPEND;
	}
	return replica_info_copy(&info);
}

static ReplicaInfo *
describe_compacted_table(const TableRecord *record)
{
	return replica_info_copy(
	    &(ReplicaInfo){record->compacted_dataset, record->compacted_name, record->replica_schema,
	                   .has_other_schema = record->needs_rebuild || record->replica_schema == nullptr});
}

/* Takes replica. */
static void
add_former_replica(TableRecord *record, ReplicaInfo *replica)
{
	/* A missing value is a row's value, and the journal must be able to forget it. */
	if (replica->schema != nullptr)
	{
		g_autoptr(TableSchema) schema = table_schema_copy(replica->schema);

		ARRAY_EACH (Column, column, schema->columns)
			column_clear_missing_value(column);
		table_schema_assign(&replica->schema, schema);
	}
	g_ptr_array_remove(record->former_replicas, find_replica(record->former_replicas, replica->dataset, replica->name));
	g_ptr_array_add(record->former_replicas, replica);
}

void
record_retire_replica(TableRecord *record)
{
	add_former_replica(record, describe_current_replica(record));
	if (record->compacted_name == nullptr)
		return;
	add_former_replica(record, describe_compacted_table(record));
	g_clear_pointer(&record->compacted_dataset, g_free);
	g_clear_pointer(&record->compacted_name, g_free);
}

GPtrArray *
record_list_replicas(const TableRecord *record)
{
	GPtrArray *replicas = g_ptr_array_new_with_free_func((GDestroyNotify) replica_info_free);

	g_ptr_array_add(replicas, describe_current_replica(record));
	if (record->compacted_name != nullptr)
		g_ptr_array_add(replicas, describe_compacted_table(record));
	ARRAY_EACH (const ReplicaInfo, replica, record->former_replicas)
		if (find_replica(replicas, replica->dataset, replica->name) == nullptr)
			g_ptr_array_add(replicas, replica_info_copy(replica));
	return replicas;
}

bool
table_schema_keys_match(const TableSchema *a, const TableSchema *b)
{
	if (a->key->len != b->key->len)
		return false;
	for (unsigned i = 0; i < a->key->len; i++)
	{
		const Column *x = a->key->pdata[i];
		const Column *y = b->key->pdata[i];

		/* _key is made of PostgreSQL's text, which a type override leaves as it is. */
		bool is_overridden = x->type == y->type && (x->conversion != nullptr || y->conversion != nullptr);

		if ((x->kind != y->kind && !is_overridden) || x->is_hashed != y->is_hashed ||
		    (a->oid == b->oid ? x->attnum != y->attnum : !string_equal(x->name, y->name)))
			return false;
	}
	return true;
}

bool
table_schema_has_hashed_key(const TableSchema *schema)
{
	ARRAY_EACH (const Column, column, schema->key)
		if (column->is_hashed)
			return true;
	return false;
}

static void
add_former_relation(TableRecord *record, Oid oid)
{
	if (record->former_relations->len >= MAX_FORMER_RELATIONS)
		g_array_remove_index(record->former_relations, 0);
	g_array_append_vals(record->former_relations, &(FormerRelation){oid, record->schema_position}, 1);
}

void
record_note_schema_change(TableRecord *record, const TableSchema *new, bool rows_have_leaves)
{
	const TableSchema *old = record->source_schema;

	if (old == nullptr)
		return;
	if (!table_schema_keys_match(old, new))
		record->rekeyed_below = watermark_to_position(WATERMARK_NONE);
	if (record_has_stale_oids(record))
		return;
	if (old->oid != new->oid)
		add_former_relation(record, old->oid);
	OID_SET_EACH (leaf, old->is_partitioned && new->is_commit_time && !rows_have_leaves ? old->leaves : nullptr)
		if (!oid_set_contains(new->leaves, leaf))
			add_former_relation(record, leaf);
}

/* The position below which rows may be from before a change that has needed a copy. */
static Position
get_last_change_end(const TableRecord *record)
{
	bool is_copy_outdated = record->needs_copy || record->target_schema == nullptr ||
	                        record->target_schema->oid != record->source_schema->oid;

	return is_copy_outdated ? watermark_to_position(WATERMARK_NONE) : record->base_copy;
}

/* Any copy after the first may have followed a change of the key, the hash key or the relation. */
void
record_infer_history(TableRecord *record, bool no_copy)
{
	if (record->source_schema == nullptr || record->hash_key_digest != nullptr)
		return;

	Position end = get_last_change_end(record);
	unsigned key_column_count = 0;

	ARRAY_EACH (const LogColumn, column, record->log_columns)
		key_column_count += column->is_in_key && !column->is_scrubbed;
	if (key_column_count > record->source_schema->key->len)
		record->rekeyed_below = end;
	if (table_schema_has_hashed_key(record->source_schema))
		record->rehashed_below = end;
	if (record->copy_count + no_copy > 1 || position_is_below(record->base_copy, end))
		record->unknown_history_below = end;
}

void
record_note_hash_key(TableRecord *record, const char *hash_key)
{
	g_auto(Buffer) input = {};

	buffer_printf(&input, "%s\n%s", record->base_name ?: "", hash_key ?: "");

	g_autofree char *digest = digest_compute(&input);

	if (record->source_schema != nullptr && table_schema_has_hashed_key(record->source_schema) &&
	    record->hash_key_digest != nullptr && !string_equal(digest, record->hash_key_digest))
		record->rehashed_below = watermark_to_position(WATERMARK_NONE);
	string_assign(&record->hash_key_digest, digest);
}

void
record_note_new_oids(TableRecord *record, Position start)
{
	if (record->former_relations->len > 0 || !record->is_active)
		record->unknown_history_below = start;
	g_array_set_size(record->former_relations, 0);
	record->oids_valid_from = start;
}

bool
record_has_stale_oids(const TableRecord *record)
{
	return position_is_below(record->base_copy, record->oids_valid_from);
}

static void
lower_position(Position *position, Position maximum)
{
	if (position_is_below(maximum, *position))
		*position = maximum;
}

void
record_note_base_copy(TableRecord *record, const TableSchema *schema)
{
	lower_position(&record->rekeyed_below, record->base_copy);
	lower_position(&record->rehashed_below, record->base_copy);
	lower_position(&record->unknown_history_below, record->base_copy);
	if (schema->has_object_name_key && schema->object_names_digest != record->object_names_digest)
		record->rekeyed_below = record->base_copy;
}

bool
record_restricts_schema(const TableRecord *record, const TableSchema *schema, bool key_only)
{
	if (schema == nullptr)
		return false;
	ARRAY_EACH (const Column, column, key_only && schema->key->len > 0 ? schema->key : schema->columns)
		if (table_record_get_log_column(record, column)->is_restricted)
			return true;
	return false;
}
