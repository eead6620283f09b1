/* A table that holds rows of a record: its log, or a replica that it has or has had. Each has _key, _pos and _leaf. */
#pragma once

#include "destination/table_context.h"

typedef struct StoredTable
{
	TableContext *task_context; /* borrowed; takes the cost of every query */
	TableRecord *record;        /* a copy that has this table as its replica */
	TableContext *context;      /* of that copy, with the table's resource */
	ReplicaInfo *replica;       /* NULL for the log */
	bool is_cdc;                /* BigQuery allows no DML on it */
	char *label;                /* dataset.name */
} StoredTable;

/*
 * An array that owns the record's StoredTables, with the log last, or NULL on error. It omits the tables that are
 * missing or have another owner. It first waits for the load jobs that are still writing the record's rows.
 */
[[nodiscard]] GPtrArray *stored_table_list(TableContext *task_context, const TableRecord *record, Error *error);

/* The same for the other tables that have the record's owner label, in its dataset and in the default one. */
[[nodiscard]] GPtrArray *stored_table_list_unrecorded(TableContext *task_context, const TableRecord *record,
                                                      Error *error);

/* Each of these two is an expression or a condition on the table's alias t. The result includes unapplied upserts. */
[[nodiscard]] bool stored_table_count(StoredTable *table, const char *counted, const char *condition, int64_t *count,
                                      Error *error);

/* Deletes the keyed rows that meet the condition on t. In a CDC table the deletes take effect at above_rows. */
[[nodiscard]] bool stored_table_delete(StoredTable *table, const char *condition, Watermark above_rows, Error *error);

/* The condition on t that the field of the table's resource holds a value. */
void stored_table_add_value_test(Buffer *sql, json_object *field);

/* An expression for the field's value in the row t, as JSON text. The caller frees it. */
char *stored_table_format_value_json(json_object *field);

/* The condition that a dead letter is one of the record's. The caller frees it. */
char *stored_table_format_dead_letter_filter(const ChangesDataset *dataset, const TableRecord *record);
