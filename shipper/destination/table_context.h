/* What one task in BigQuery needs to know of a table: a snapshot of its record, and the replica's resource. */
#pragma once

#include "destination/changes_dataset.h"
#include "destination/retyped_column.h"
#include "model/table_record.h"

typedef struct ContextColumn
{
	const Column *column;
	bool has_unchanged_toast; /* these two are the log column's */
	bool has_inexact_values;
	ValueKind replica_kind; /* differs from column->kind only in an adopted table */
	RetypedColumn retyped;  /* only with soft deletes */
} ContextColumn;

/* How the replica is partitioned, as BigQuery reports it. The strings point into its resource. */
typedef struct Partitions
{
	const char *column; /* NULL if there is none */
	ValueKind kind;
	const char *unit; /* NULL for an integer range */
	int64_t start;
	int64_t end;
	int64_t interval;
	int64_t expiry_ms;
	bool requires_filter;
	bool has_segments; /* column is SEGMENT_COLUMN */
} Partitions;

typedef struct TableContext
{
	ChangesDataset *dataset;
	const TableSettings *settings;
	TableSchema *schema;
	ContextColumn *columns; /* in the order of schema->columns */
	int column_count;
	bool has_unchanged_toast; /* in some column */
	bool has_toast_key_changes;
	bool has_soft_deletes;
	bool has_trimmed_toast; /* is_trimmed, and an update since base_copy has omitted an unchanged TOAST value */

	/* As in TableRecord. */
	Position base_copy;
	LogBounds log_bounds;
	Watermark base_watermark; /* see table_record_get_base_watermark */
	char *saved_staleness;
	SegmentCursor segment_cursor;
	char *base_name;

	char *source_name; /* schema.table, for messages and dead letters */
	char *owner_tag;
	char *shard_label;    /* NULL unless other shippers write to the replica too; its value there is owner_tag */
	char *own_rows_sql;   /* a condition on t that excludes the rows of other sources; NULL if it has none */
	char *own_key_prefix; /* set only by table_context_select_member */
	char *replica_dataset;
	char *replica_name;
	TableId replica_id; /* the two above */

	/* Quoted, qualified names. */
	char *log_sql;
	char *watermark_sql;
	char *replica_sql;

	/* Set by replica_inspect. */
	json_object *resource;
	bool is_adopted;
	Partitions partitions;
	const char *all_partitions_sql; /* a condition on t that every row meets, and that counts as a partition filter */

	int64_t log_created_at;  /* set by log_table_ensure */
	int64_t journal_version; /* set by the caller, for table_context_check_generation */
	int64_t bytes_billed;
	GStringChunk *strings; /* owns every string above */
} TableContext;

/* schema and settings may be NULL. dataset and settings must outlive the context; record and schema need not. */
TableContext *table_context_new(ChangesDataset *dataset, const TableRecord *record, const TableSchema *schema,
                                const TableSettings *settings);
void table_context_free(TableContext *context); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableContext, table_context_free)

/* Narrows the context of a union to the rows of one member. Call it before the replica is inspected. */
void table_context_select_member(TableContext *context, const TableRecord *member);

/* The value of OWNER_LABEL on its replica. */
const char *table_context_get_replica_owner(const TableContext *context);

/* Whether a table with that owner, which may be NULL, is one of its own. */
bool table_context_is_owner(const TableContext *context, const char *owner);

/* Valid as long as the context. suffix is as for table_get_object_name. */
TableId table_context_get_object_id(TableContext *context, const char *suffix);

/* A condition on the log, aliased l, that selects the rows at or above start and prunes. The caller frees it. */
char *table_context_format_log_range(const TableContext *context, Position start);

/* Only what the SQL for a log's positions and keys needs. It borrows from context, and is not freed. */
TableContext table_context_omit_columns(const TableContext *context);

/* Both add the cost to bytes_billed. rows may be NULL. */
[[nodiscard]] bool table_context_execute(TableContext *context, Query *query, Error *error);
[[nodiscard]] bool table_context_run_query(TableContext *context, const char *purpose, const char *sql,
                                           json_object **rows, Error *error);

/*
 * Fails with ERROR_BUSY if a later generation than that of journal_version has written; 0 skips the check. A successor
 * writes to the journal before it changes a table, so on success no earlier read has seen a successor's change.
 */
[[nodiscard]] bool table_context_check_generation(TableContext *context, const char *action, Error *error);
