/* One shipper process. It follows the protocol of runtime/, with jobs in place of threads. */
#pragma once

#include "bigquery.h"
#include "decoder.h"

/* One pass. */
typedef struct CopyRun
{
	int reference_count; /* the reader's, and one for each chunk; 0 if no pass is running */
	bool is_waiting;     /* for ACTION_RESUME_COPY or ACTION_CANCEL_COPY */
	Oid oid;
	unsigned leaf_mask; /* a bit for each relation, by index; 0 for the whole table */
	bool is_resumable;
	CopyMethod method;
	Lsn lsn;
	bool is_suspended;
	ErrorKind error;
} CopyRun;

/* A batch, a load file or a chunk of a copy, until BigQuery has it or it is dropped. */
typedef struct PendingRows
{
	TableState *table;
	TableSchema *schema;
	UnflushedRange *range; /* NULL for a chunk */
	Lsn last_lsn;
	Payload payload;
	CopyRange pages; /* of a chunk that completes them; otherwise zero */
	bool is_spooled;
	bool is_blocked; /* until ACTION_RESUME_WRITES */
	bool is_running;
	double retry_at;
	WriteRetry retry;
} PendingRows;

typedef struct Shipper
{
	SlotState *slot; /* NULL if the process is not running */
	bool is_connected;
	LineDecoder decoder;
	int catalog_fingerprint;
	GPtrArray *pending_rows;
	CopyRun copies[NAME_COUNT];

	Lsn start_lsn;
	bool is_started_in_recovery;
	bool has_missed_object; /* a request found an object deleted, and --once may leave the copy to its next run */
} Shipper;

/* These two need the slot to be free. The second stops the shipper if another has written the journal since. */
void shipper_start(Shipper *shipper);
void shipper_reconnect(Shipper *shipper);

void shipper_disconnect(Shipper *shipper);

/* As by SIGKILL. Requests in flight may still take effect. */
void shipper_stop(Shipper *shipper);

/* Routes the next line. Returns false if there is none. */
bool shipper_receive_line(Shipper *shipper);

/* One iteration of the coordinator's loop. */
void shipper_advance(Shipper *shipper);

void shipper_apply_catalog(Shipper *shipper, const Catalog *catalog, Lsn lsn, Lsn last_lsn);
