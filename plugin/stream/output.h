/* Batches lines into protocol messages, because sending a message costs more than encoding a row. */
#ifndef WAL2BQ_OUTPUT_H
#define WAL2BQ_OUTPUT_H

#include "format/line.h"

/*
 * A batch never spans transactions. Once commit_cb returns, a keepalive may advertise an LSN past the commit, and the
 * consumer would confirm it while lines were still buffered here.
 */
typedef struct Output
{
	LogicalDecodingContext *decoding;
	MemoryContext context;
	struct Buffer lines;
	RowWriter writer;
	bool ascii_only;    /* the SQL functions would convert UTF-8 again, so escape it */
	bool is_committing; /* commit_cb is writing lines */
} Output;

/* Allocates in CurrentMemoryContext, which must last for the session. */
void output_init(Output *output, LogicalDecodingContext *decoding);

/* Returns the buffer for the next line, after sending it if it is full. That invalidates earlier offsets into it. */
struct Buffer *output_begin_line(Output *output);

/* Sends the remaining lines with the transaction's end LSN. Returns whether the transaction had any line. */
bool output_commit(Output *output);

#endif
