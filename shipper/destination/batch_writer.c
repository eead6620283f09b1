#include "destination/batch_writer.h"

#include "destination/batch_encoder.h"
#include "destination/metadata_rows.h"
#include "model/naming.h"
#include "model/union_schema.h"
#include "rows/union_lines.h"

struct WriteTarget
{
	char *dataset;
	char *table;
	char *source_name; /* schema.table */
	int epoch;
	MemberTag member; /* its source is NULL unless the lines are to be tagged */

	/* Upsert mode only. */
	TableSchema *replica_schema;
	LayoutColumn *replica_columns; /* by log_index; only target, which points into replica_schema, and target_kind */
	int log_column_count;          /* the length of replica_columns */
};

typedef struct PendingWrite
{
	BatchWrite *write;
	BatchEncoder encoder;
	bool is_done; /* no append remains to be sent */
} PendingWrite;

WriteTarget *
write_target_new(const ChangesDataset *dataset, const TableRecord *record, int epoch, const TableSchema *replica_schema,
                 const ValueKind *column_kinds)
{
	WriteTarget *target = g_new0(WriteTarget, 1);

	g_assert((record->mode == MODE_UPSERT) == (replica_schema != nullptr));
	target->source_name = g_strdup_printf("%s.%s", record->schema, record->name);
	target->epoch = epoch;
	if (replica_schema == nullptr)
	{
		target->table = table_get_object_name(record->base_name, "log");
		target->dataset = g_strdup(changes_dataset_get_table_id(dataset, target->table).dataset);
		return target;
	}
	target->dataset = g_strdup(record->dataset);
	target->table = g_strdup(record->replica);
	target->replica_schema = table_schema_ref(replica_schema);
	target->log_column_count = (int) record->log_columns->len;
	target->replica_columns = g_new0(LayoutColumn, target->log_column_count);
	for (unsigned i = 0; i < replica_schema->columns->len; i++)
	{
		const Column *column = replica_schema->columns->pdata[i];

		g_assert(column->log_index < target->log_column_count);
		target->replica_columns[column->log_index].target = column->target_name;
		target->replica_columns[column->log_index].target_kind = column_kinds[i];
	}
	return target;
}

void
write_target_set_member(WriteTarget *target, const TableRecord *member)
{
	target->member = (MemberTag){(Oid) member->union_leaf, g_strdup(member->union_source),
	                             union_format_key(member->union_source, "")};
}

void
write_target_free(WriteTarget *target)
{
	if (target == nullptr)
		return;
	g_free(target->dataset);
	g_free(target->table);
	g_free(target->source_name);
	member_tag_clear(&target->member);
	table_schema_unref(target->replica_schema);
	g_free(target->replica_columns);
	g_free(target);
}

static Layout *
make_layout(const WriteTarget *target, const TableSchema *schema)
{
	bool is_upsert = target->replica_schema != nullptr;
	int column_count = (int) schema->columns->len;
	g_autofree LayoutColumn *columns = g_new(LayoutColumn, column_count);

	for (int i = 0; i < column_count; i++)
	{
		const Column *column = schema->columns->pdata[i];
		LayoutColumn mapped = {.target = is_upsert ? nullptr : column->log_name, .target_kind = column->kind};

		if (column->log_index < target->log_column_count && target->replica_columns[column->log_index].target)
			mapped = target->replica_columns[column->log_index];
		columns[i] = (LayoutColumn){column->name, column->field,    mapped.target,
		                            column->kind, column->is_array, mapped.target_kind};
	}
	return layout_new(is_upsert ? LAYOUT_UPSERT : LAYOUT_LOG, target->epoch, columns, column_count);
}

static RowFormat
choose_format(const BatchWrite *write)
{
	if (write->target->replica_schema != nullptr)
		return ROWS_UPSERT_PROTO;
	if (write->spool == nullptr)
		return ROWS_LOG_PROTO;
	return spool_is_avro(write->spool) ? ROWS_LOG_AVRO : ROWS_LOG_JSON;
}

static bool
is_for_load_file(const BatchEncoder *encoder)
{
	return encoder->format == ROWS_LOG_JSON || encoder->format == ROWS_LOG_AVRO;
}

static bool
add_to_spool(BatchWrite *write, const BatchEncoder *encoder)
{
	if (encoder->format == ROWS_LOG_AVRO)
		return spool_add_avro_block(write->spool, encoder->layout, &encoder->rows, encoder->avro_row_count,
		                            &write->error);
	return spool_add(write->spool, encoder->rows.data, encoder->rows.len, &write->error);
}

/* Returns false if the write must be appended again, without its rejected rows. */
static bool
handle_append_result(ChangesDataset *dataset, PendingWrite *pending, const Append *append)
{
	BatchWrite *write = pending->write;

	if (append_should_fall_back(append))
	{
		write->needs_spool = write->has_append_failed = true;
		return true;
	}
	if (append->row_errors != nullptr && batch_reject_rows(&pending->encoder, append->row_errors))
		return false;
	write->error = append->error;
	if (append->error.kind == ERROR_NOT_FOUND)
	{
		/* Only the REST API distinguishes a deleted table from one that the Write API has not yet seen. */
		g_autoptr(json_object) resource = bigquery_get_table(dataset->bq, append->table, &(Error){});

		if (resource != nullptr)
			write->error.kind = ERROR_RETRY;
	}
	else if (append->is_status_error) /* a load job cannot upsert, so the only remedy is the caller's longer retry */
		write->error.kind = ERROR_RETRY;
	return true;
}

/* Sends one append for each write that is not done. Returns whether all are done afterwards. */
static bool
send_appends(ChangesDataset *dataset, PendingWrite *writes, int write_count)
{
	g_autofree Append *appends = g_new(Append, write_count);
	int append_count = 0;
	bool is_done = true;

	for (PendingWrite *pending = writes; pending < writes + write_count; pending++)
	{
		const WriteTarget *target = pending->write->target;
		BatchEncoder *encoder = &pending->encoder;
		const Buffer *descriptor = layout_get_descriptor(encoder->layout);

		if ((pending->is_done = pending->is_done || !batch_encode(encoder, &pending->write->error)))
			continue;
		pending->write->needs_spool = encoder->needs_json;
		pending->write->is_deferred = encoder->needs_json && pending->write->is_local_only;
		pending->is_done = encoder->needs_json || is_for_load_file(encoder) || encoder->rows.len == 0;
		if (!pending->is_done)
			appends[append_count++] = (Append){{target->dataset, target->table},
			                                   descriptor,
			                                   &encoder->rows,
			                                   .is_upsert = target->replica_schema != nullptr};
	}
	bigquery_append(dataset->bq, appends, append_count);

	Append *append = appends;

	for (PendingWrite *pending = writes; pending < writes + write_count; pending++)
	{
		if (pending->is_done)
			continue;
		pending->is_done = handle_append_result(dataset, pending, append);
		is_done &= pending->is_done;
		append_clear_errors(append++);
	}
	return is_done;
}

/* ERROR_NOT_FOUND would mean to the caller that the log is gone, so a deleted dead-letter table is created again. */
static bool
write_dead_letters(ChangesDataset *dataset, const Buffer *lines, Error *error)
{
	const MetadataTable *table = &dataset->dead_letters;

	return metadata_append_lines(dataset, table, lines, &(bool){}, error) ||
	       (error->kind == ERROR_NOT_FOUND && changes_dataset_ensure_metadata_table(dataset, table, error) &&
	        metadata_append_lines(dataset, table, lines, &(bool){}, error));
}

/* The dead letters come first: the caller may treat the rows as written as soon as they are in the spool. */
static void
finish_write(ChangesDataset *dataset, BatchWrite *write, BatchEncoder *encoder)
{
	write->is_deferred = write->is_local_only && encoder->dead_letters.len > 0;
	if (write->is_deferred)
		return;
	if (encoder->dead_letters.len > 0 && !write_dead_letters(dataset, &encoder->dead_letters, &write->error))
		return;
	if (is_for_load_file(encoder) && encoder->rows.len > 0)
	{
		write->has_spool_error = !add_to_spool(write, encoder);
		if (write->has_spool_error)
			return;
		write->spooled_bytes = encoder->rows.len;
	}
	write->error.kind = ERROR_NONE;
	write->summary = encoder->summary;
	encoder->summary.columns = nullptr;
}

static void
tag_lines(BatchEncoder *encoder, const MemberTag *tag)
{
	union_lines_add(&encoder->rewritten_lines, encoder->lines, SOURCE_COLUMN, tag);
	encoder->lines = (Span){encoder->rewritten_lines.data, encoder->rewritten_lines.len};
}

void
batch_write_all(ChangesDataset *dataset, BatchWrite *const *writes, int count)
{
	g_autofree PendingWrite *pending = g_new(PendingWrite, count);

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		BatchWrite *write = writes[i];

		write->error.kind = ERROR_NONE;
		write->needs_spool = write->has_append_failed = write->is_deferred = write->has_spool_error = false;
		write->spooled_bytes = 0;
		pending[i] = (PendingWrite){write,
		                            {.layout = make_layout(write->target, write->schema),
		                             .schema = write->schema,
		                             .format = choose_format(write),
		                             .lines = write->lines,
		                             .is_copy = write->is_copy,
		                             .epoch = write->target->epoch,
		                             .source_name = write->target->source_name,
		                             .slot = dataset->config->slot,
		                             .key_events = write->key_events}};
		if (write->target->member.source != nullptr)
			tag_lines(&pending[i].encoder, &write->target->member);
	}

	/* Each repetition follows the rejection of at least one more line, so this ends. */
	while (!send_appends(dataset, pending, count))
		continue;
	for (int i = 0; i < count; i++)
	{
		BatchWrite *write = writes[i];
		BatchEncoder *encoder = &pending[i].encoder;

		write->summary = (BatchSummary){};
		if (write->error.kind == ERROR_NONE && !write->needs_spool)
			finish_write(dataset, write, encoder);
		write->spool_size = write->spool != nullptr ? spool_get_size(write->spool) : 0;
		batch_encoder_clear(encoder);
	}
}
