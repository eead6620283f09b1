/* Rows for load jobs wait in one file for each table, until the quota allows a job or something waits for them. */
#pragma once

#include "destination/batch_writer.h"
#include "runtime/write_queue.h"

/* It is queued once it is sealed and has no writers. */
typedef struct LoadFile
{
	PendingRows rows;
	Spool *spool;
	double created_at;
	int writer_count;
	bool is_sealed;
	bool is_part; /* of a file that BigQuery rejected */
	size_t text_bytes;
	size_t accounted_bytes; /* in StreamControl.spooled_bytes or Runtime.copy_file_bytes */
	int toast_key_change_count;
} LoadFile;

/* The open file of the rows' table or copy, which now covers their range. Each call needs a load_file_end_write. */
LoadFile *load_file_begin_write(Runtime *runtime, const PendingRows *rows);
void load_file_end_write(Runtime *runtime, LoadFile *file, const BatchWrite *write);

/* Takes NULL. */
void load_file_seal(Runtime *runtime, LoadFile *file);

/* A Handler. */
void load_file_release(Runtime *runtime, void *file);

/* Whether copies must wait until some of their files are loaded. */
bool load_queue_is_full_for_copies(const Runtime *runtime);

/* Seals the files that are due, and starts load jobs. */
void load_queue_dispatch(Runtime *runtime);
