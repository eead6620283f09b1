#include "destination/load_job.h"

#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <unistd.h>

#include "destination/batch_encoder.h"
#include "destination/log_table.h"
#include "model/naming.h"

constexpr size_t BLOCK_BYTES = 1 << 20;

static bool
add_to_part(LoadJob *job, int part, const char *rows, size_t length)
{
	if (length == 0)
		return true;
	if (job->parts[part] == nullptr)
		job->parts[part] = spool_new();
	job->part_text_bytes[part] += length;
	return spool_add(job->parts[part], rows, length, &job->error);
}

/* Moves the complete rows of text to the parts, in order: adjacent rows are often rejected for the same reason. */
static bool
distribute_rows(LoadJob *job, Buffer *text, Buffer *first_row)
{
	size_t file_offset = job->part_text_bytes[0] + job->part_text_bytes[1];
	size_t first_part_end = 0;
	size_t end = 0;

	for (const char *newline; (newline = memchr(text->data + end, '\n', text->len - end)) != nullptr;)
	{
		end = newline + 1 - text->data;
		if (first_row->len == 0)
			buffer_add(first_row, text->data, end);
		if (file_offset + end == first_row->len || file_offset + end <= job->text_bytes / 2)
			first_part_end = end;
	}
	if (!add_to_part(job, 0, text->data, first_part_end) ||
	    !add_to_part(job, 1, text->data + first_part_end, end - first_part_end))
		return false;
	text->len -= end;
	memmove(text->data, text->data + end, text->len);
	return true;
}

static bool
split_file(LoadJob *job, int descriptor, Buffer *first_row)
{
	g_autofree struct inflate_state *state = g_new0(struct inflate_state, 1);
	g_autofree unsigned char *block = g_malloc(BLOCK_BYTES);
	g_auto(Buffer) text = {}; /* decompressed, and not yet in a part */
	Error *error = &job->error;

	isal_inflate_init(state);
	state->crc_flag = ISAL_GZIP;
	for (off_t offset = 0; state->block_state != ISAL_BLOCK_FINISH;)
	{
		if (state->avail_in == 0)
		{
			ssize_t length = pread(descriptor, block, BLOCK_BYTES, offset);

			if (length < 0)
				return error_set(error, ERROR_RETRY, "could not read a temporary file: %s", g_strerror(errno));
			state->next_in = block;
			state->avail_in = length;
			offset += length;
		}

		bool is_at_end = state->avail_in == 0;

		state->next_out = (unsigned char *) buffer_reserve(&text, BLOCK_BYTES);
		state->avail_out = BLOCK_BYTES;
		if (isal_inflate(state) != ISAL_DECOMP_OK ||
		    (is_at_end && state->avail_out == BLOCK_BYTES && state->block_state != ISAL_BLOCK_FINISH))
			return error_set(error, ERROR_RETRY, "could not read a temporary file: it is corrupt or truncated");
		text.len += BLOCK_BYTES - state->avail_out;
		if (!distribute_rows(job, &text, first_row))
			return false;
	}
	return true;
}

/* job->error holds BigQuery's rejection, and keeps it if the only row cannot be replaced by a "refused" line. */
static bool
split_rejected_file(LoadJob *job, int descriptor)
{
	g_auto(Buffer) first_row = {};
	bool ok = split_file(job, descriptor, &first_row);
	bool is_row_rejected =
	    ok && job->is_part && first_row.len > 0 && first_row.len == job->part_text_bytes[0] + job->part_text_bytes[1];

	if (is_row_rejected)
		ok = batch_reject_json_row(&job->rejected_line, &first_row, job->error.message);
	if (is_row_rejected || !ok)
		for (int part = 0; part < 2; part++)
		{
			g_clear_pointer(&job->parts[part], spool_free);
			job->part_text_bytes[part] = 0;
		}
	return ok;
}

static bool
load_json_file(BigQuery *bq, TableId table, LoadJob *job, int descriptor)
{
	g_autoptr(json_object) resource = log_table_new_resource(job->record, job->record->log_column_count, nullptr);
	const char *fields = json_dump(resource_get_fields(resource));

	return bigquery_load(bq, table, fields, descriptor, spool_get_size(job->spool), &job->error) ||
	       (job->error.kind == ERROR_INVALID && job->may_split && split_rejected_file(job, descriptor));
}

void
load_job_run(ChangesDataset *dataset, LoadJob *job)
{
	g_assert(job->parts[0] == nullptr && job->parts[1] == nullptr && job->rejected_line.len == 0);
	job->error.kind = ERROR_NONE;
	job->part_text_bytes[0] = job->part_text_bytes[1] = 0;
	if (job->text_bytes == 0)
		return;

	g_autofree char *name = table_get_object_name(job->record->base_name, "log");
	TableId table = changes_dataset_get_table_id(dataset, name);
	int descriptor = spool_finish(job->spool, &job->error);

	if (descriptor >= 0 && (spool_is_avro(job->spool) ? bigquery_load_avro(dataset->bq, table, descriptor,
	                                                                       spool_get_size(job->spool), &job->error)
	                                                  : load_json_file(dataset->bq, table, job, descriptor)))
		job->error.kind = ERROR_NONE;
}
