/*
 * Loads a file into a table's log. A load job fails as a whole, and does not reliably name the invalid row, so a
 * rejected JSON file is halved until that row is alone. A rejected Avro file gives ERROR_INVALID.
 */
#pragma once

#include "destination/changes_dataset.h"
#include "model/table_record.h"
#include "rows/spool.h"

typedef struct LoadJob
{
	/* Inputs, all borrowed. */
	const TableRecord *record; /* the log has its first log_column_count columns */
	Spool *spool;
	size_t text_bytes; /* before compression */
	bool may_split;
	bool is_part; /* of a rejected file. A single row is rejected only if it fails twice, since a job can fail alone */

	/* Results, which the caller frees. Without an error, the rows are in the log, in the parts or in rejected_line. */
	Error error;
	Spool *parts[2]; /* either may be NULL */
	size_t part_text_bytes[2];
	Buffer rejected_line; /* a "refused" line, to be written in place of the file's only row */
} LoadJob;

void load_job_run(ChangesDataset *dataset, LoadJob *job);
