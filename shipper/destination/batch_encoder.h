/* Converts a batch's lines to the rows that BigQuery accepts, and summarizes them. */
#pragma once

#include "model/batch_summary.h"
#include "rows/rows.h"

typedef enum RowFormat
{
	ROWS_LOG_PROTO,
	ROWS_LOG_JSON,
	ROWS_LOG_AVRO, /* for a copy's lines only */
	ROWS_UPSERT_PROTO
} RowFormat;

typedef struct BatchEncoder
{
	/* Inputs. The encoder owns only the layout. */
	Layout *layout;
	const TableSchema *schema;
	RowFormat format;
	Span lines;
	bool is_copy;
	int epoch; /* these three are for dead letters */
	const char *source_name;
	const char *slot;
	GArray *key_events; /* of KeyEvent; may be NULL; each batch_encode replaces its contents */

	/* Results, which each batch_encode replaces. */
	Buffer rows; /* a ProtoRows message, JSON lines, or the contents of one Avro block */
	int avro_row_count;
	Buffer dead_letters; /* lines for the dead-letter table */
	BatchSummary summary;
	bool needs_json; /* ROWS_LOG_PROTO or ROWS_LOG_AVRO cannot hold a row, and the other results are incomplete */

	Buffer line_offsets;    /* of uint32_t: for each protobuf row, the offset of its line */
	Buffer rewritten_lines; /* what lines points to, once a row has been rejected */
} BatchEncoder;

[[nodiscard]] bool batch_encode(BatchEncoder *encoder, Error *error);

/*
 * Replaces the line of each protobuf row in row_errors with a "refused" line, for the next batch_encode. Returns false
 * if none of those rows is a change or a copied row.
 */
bool batch_reject_rows(BatchEncoder *encoder, const GPtrArray *row_errors);

void batch_encoder_clear(BatchEncoder *encoder);

/* Appends the "refused" line for a row of a load file. Returns false if that is not a change or a copied row. */
bool batch_reject_json_row(Buffer *out, const Buffer *row, const char *reason);
