#include "model/table_record.h"

/* Every string that a record owns. */
static const size_t string_offsets[] = {
    offsetof(TableRecord, schema),           offsetof(TableRecord, name),
    offsetof(TableRecord, former_schema),    offsetof(TableRecord, former_name),
    offsetof(TableRecord, base_name),        offsetof(TableRecord, dataset),
    offsetof(TableRecord, replica),          offsetof(TableRecord, requested_name),
    offsetof(TableRecord, selection_digest), offsetof(TableRecord, layout_digest),
    offsetof(TableRecord, patterns_digest),  offsetof(TableRecord, reason),
    offsetof(TableRecord, saved_staleness),  offsetof(TableRecord, partition_column),
    offsetof(TableRecord, publication),      offsetof(TableRecord, hash_key_digest),
    offsetof(TableRecord, block_reason),     offsetof(TableRecord, compacted_dataset),
    offsetof(TableRecord, union_name),       offsetof(TableRecord, union_source),
    offsetof(TableRecord, union_conflict),   offsetof(TableRecord, member_limit_reason),
    offsetof(TableRecord, compacted_name),   offsetof(TableRecord, hash_table),
    offsetof(TableRecord, row_filter_digest)};

static void
free_log_column(void *item)
{
	LogColumn *column = item;

	g_free(column->name);
	g_free(column->source_name);
	g_array_unref(column->bindings);
	g_clear_pointer(&column->target_names, g_ptr_array_unref);
	g_free(column);
}

static void *
copy_string(const void *string, void *)
{
	return g_strdup(string);
}

static void *
copy_log_column(const void *column, void *)
{
	LogColumn *copy = g_memdup2(column, sizeof(LogColumn));

	copy->name = g_strdup(copy->name);
	copy->source_name = g_strdup(copy->source_name);
	copy->bindings = g_array_copy(copy->bindings);
	if (copy->target_names != nullptr)
		copy->target_names = g_ptr_array_copy(copy->target_names, copy_string, nullptr);
	return copy;
}

ReplicaInfo *
replica_info_copy(const ReplicaInfo *replica)
{
	ReplicaInfo copy = {g_strdup(replica->dataset), g_strdup(replica->name), table_schema_ref(replica->schema),
	                    replica->is_upsert, replica->has_other_schema};

	return g_memdup2(&copy, sizeof(copy));
}

static void *
copy_replica_info(const void *replica, void *)
{
	return replica_info_copy(replica);
}

void
replica_info_free(ReplicaInfo *replica)
{
	g_free(replica->dataset);
	g_free(replica->name);
	table_schema_unref(replica->schema);
	g_free(replica);
}

LogColumn *
table_record_add_log_column(TableRecord *record)
{
	LogColumn *column = g_new0(LogColumn, 1);

	column->bindings = g_array_new(false, false, sizeof(ColumnId));
	g_ptr_array_add(record->log_columns, column);
	return column;
}

TableRecord *
table_record_new(const char *schema, const char *name)
{
	TableRecord record = {.schema = g_strdup(schema),
	                      .name = g_strdup(name),
	                      .former_oids = oid_set_new(),
	                      .log_columns = g_ptr_array_new_with_free_func(free_log_column),
	                      .gap_limit = WATERMARK_NONE,
	                      .view_limit = WATERMARK_NONE,
	                      .catalog_limit = WATERMARK_NONE,
	                      .member_limit = WATERMARK_NONE,
	                      .member_leaves = oid_set_new(),
	                      .former_replicas = g_ptr_array_new_with_free_func((GDestroyNotify) replica_info_free),
	                      .former_relations = g_array_new(false, false, sizeof(FormerRelation)),
	                      .erased_versions = g_array_new(false, false, sizeof(ErasedVersion)),
	                      .leaves_to_copy = oid_set_new(),
	                      .unpolled_leaves = oid_set_new(),
	                      .removed_leaves = g_array_new(false, false, sizeof(RemovedLeaf))};

	return g_memdup2(&record, sizeof(record));
}

TableRecord *
table_record_copy(const TableRecord *record)
{
	TableRecord *copy = g_memdup2(record, sizeof(TableRecord));

	for (int i = 0; i < COUNT_OF(string_offsets); i++)
		G_STRUCT_MEMBER(char *, copy, string_offsets[i]) = g_strdup(G_STRUCT_MEMBER(char *, record, string_offsets[i]));
	copy->former_oids = oid_set_copy(record->former_oids);
	copy->member_leaves = oid_set_copy(record->member_leaves);
	copy->leaves_to_copy = oid_set_copy(record->leaves_to_copy);
	copy->unpolled_leaves = oid_set_copy(record->unpolled_leaves);
	copy->copy_progress = copy_progress_copy(record->copy_progress);
	copy->former_replicas = g_ptr_array_copy(record->former_replicas, copy_replica_info, nullptr);
	copy->former_relations = g_array_copy(record->former_relations);
	copy->erased_versions = g_array_copy(record->erased_versions);
	copy->dead_letters = dead_letter_set_copy(&record->dead_letters);
	copy->removed_leaves = g_array_copy(record->removed_leaves);
	copy->log_columns = g_ptr_array_copy(record->log_columns, copy_log_column, nullptr);
	catalog_version_ref(copy->replay_version);
	table_schema_ref(copy->source_schema);
	table_schema_ref(copy->target_schema);
	table_schema_ref(copy->replica_schema);
	return copy;
}

void
table_record_free(TableRecord *record)
{
	if (record == nullptr)
		return;
	for (int i = 0; i < COUNT_OF(string_offsets); i++)
		g_free(G_STRUCT_MEMBER(char *, record, string_offsets[i]));
	g_array_unref(record->former_oids);
	g_array_unref(record->member_leaves);
	g_array_unref(record->leaves_to_copy);
	g_array_unref(record->unpolled_leaves);
	copy_progress_free(record->copy_progress);
	g_ptr_array_unref(record->former_replicas);
	g_array_unref(record->former_relations);
	g_array_unref(record->erased_versions);
	g_array_unref(record->removed_leaves);
	dead_letter_set_clear(&record->dead_letters);
	g_ptr_array_unref(record->log_columns);
	catalog_version_unref(record->replay_version);
	table_schema_unref(record->source_schema);
	table_schema_unref(record->target_schema);
	table_schema_unref(record->replica_schema);
	g_free(record);
}

bool
table_record_is_replica_behind(const TableRecord *record)
{
	return record->mode == MODE_MERGE && (record->needs_rebuild || table_record_has_unmerged(record, CHANGE_ANY));
}

bool
table_record_requires_rebuild(const TableRecord *record, const TableSchema *old, const TableSchema *new)
{
	ARRAY_EACH (const Column, column, new->columns)
	{
		const Column *old_column = table_schema_find_attnum(old, column->attnum);

		if (old_column != nullptr
		        ? !string_equal(old_column->name, column->name)
		        : column->added_at.is_set || table_schema_find_target(old, column->target_name) != nullptr)
			return true;
	}

	/* A dropped column's values must be removed from _exact too. */
	ARRAY_EACH (const Column, column, old->columns)
		if (table_record_get_log_column(record, column)->has_inexact_values &&
		    table_schema_find_attnum(new, column->attnum) == nullptr)
			return true;
	return false;
}
