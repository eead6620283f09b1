/* Output lines (docs/format.md). Each line_add_ function appends one line, including its newline. */
#ifndef WAL2BQ_LINE_H
#define WAL2BQ_LINE_H

#include "key.h"

/* BigQuery's row size limit for a JSON load job. */
constexpr size_t LINE_MAX_BYTES = 100'000'000;

/* No encoding is shorter than half of its input, so a longer value is rejected without being encoded. */
constexpr size_t CELL_MAX_BYTES = 2 * LINE_MAX_BYTES;

/* If an error ends the plugin's stream in a row change, its CONTEXT has this, followed by the relation's OID. */
#define LINE_ERROR_CONTEXT_PREFIX "wal2bq decoding a row of relation "

constexpr int LINE_POSITION_DIGITS = 40;

/* The position of a line in the change stream, preformatted because every line repeats it. */
typedef struct LinePosition
{
	char pos[LINE_POSITION_DIGITS]; /* _pos: commit LSN, change LSN and ordinal in hex; a copy writes its own digits */
	char suffix[80];                /* the header members after _pos: _lsn and _commit_time */
	size_t suffix_len;
} LinePosition;

/* commit_time is a TimestampTz: microseconds since 2000-01-01. */
void line_position_begin_transaction(LinePosition *position, uint64_t commit_lsn, int64_t commit_time);

/* Commit-time schemas use UINT64_MAX and UINT32_MAX, so that they sort after every change of the transaction. */
void line_position_set_change(LinePosition *position, uint64_t change_lsn, uint32_t ordinal);

typedef enum RowOp
{
	ROW_INSERT,
	ROW_UPDATE,
	ROW_DELETE,
	ROW_COPY
} RowOp;

typedef struct Row
{
	RowOp op;
	uint32_t leaf;         /* OID of the leaf partition or the inheritance child, or 0 */
	bool is_keyless_child; /* the table's key is not unique in this leaf, so _key includes _pos. Only for a new row */
	Cell *cells;           /* one per column of the schema; for a delete, the old row */

	/*
	 * The old row or old key of an update, or nullptr if none was logged. Its CELL_TEXT cells replace CELL_UNCHANGED
	 * ones in cells. An update of a table without a key must have the complete old row.
	 */
	const Cell *old;

	/* Either appends the value of a CELL_DEFERRED cell and returns true, or makes it CELL_TEXT and returns false. */
	bool (*encode_deferred)(struct Buffer *out, int column_index, Cell *cell, void *context);
	void *context;
} Row;

/* One per thread. Zero-initialize it, then set sha256. */
typedef struct RowWriter
{
	Sha256 sha256;
	struct Buffer scratch;
	struct Buffer exact;
} RowWriter;

typedef enum RowResult
{
	ROW_WRITTEN,
	ROW_REJECTED,  /* longer than LINE_MAX_BYTES: a "refused" line was written instead */
	ROW_INCOMPLETE /* nothing was written: the consumer cannot resolve a CELL_UNCHANGED cell; send a "stale" line */
} RowResult;

RowResult line_add_row(struct Buffer *out, RowWriter *writer, const RelationSchema *schema,
                       const LinePosition *position, Row *row);

/* Appends a "refused" line for a row that cannot be sent. Reads only the cells that make up _key. */
void line_add_rejected(struct Buffer *out, RowWriter *writer, const RelationSchema *schema,
                       const LinePosition *position, const Row *row, const char *reason);

void row_writer_free(RowWriter *writer);

void line_add_truncate(struct Buffer *out, const RelationSchema *schema, const LinePosition *position, uint32_t leaf);
void line_add_stale(struct Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *reason,
                    const char *remediation_sql);
void line_add_gone(struct Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *reason);

/* Appends a "stale" line that concerns only the rows of leaf. */
void line_add_stale_leaf(struct Buffer *out, const RelationSchema *schema, const LinePosition *position, uint32_t leaf,
                         const char *reason);

/* For both, members starts with a comma. Only the shipper writes a "ddl" line. */
void line_add_ddl(struct Buffer *out, const RelationSchema *schema, const LinePosition *position, const char *members);
void line_add_names(struct Buffer *out, const RelationSchema *schema, const LinePosition *position,
                    const char *members);

/* Appends a "shape" line. commit_schema may be nullptr. */
void line_add_schema(struct Buffer *out, const RelationSchema *schema, const LinePosition *position,
                     CommitTimeSchema *commit_schema);

#endif
