/* The jobs that the coordinator starts on worker threads. Each function here runs on the coordinator's thread. */
#pragma once

#include "runtime/batch.h"
#include "runtime/startup.h"

/* stream_reader.c. Takes the lease's stream. The reader reconnects by itself, and ends the run if it cannot. */
void stream_reader_start(Runtime *runtime, const SlotLease *lease);

/* append_queue.c */
void append_queue_dispatch(Runtime *runtime);
void append_queue_write_locally(Runtime *runtime, Batch batch); /* a batch with is_local_only */

/* journal_writer.c. Takes the write. It is retried until it is committed; a permanent error ends the run. */
void journal_writer_start(Runtime *runtime, JournalWrite *write);

/* pollers.c. Unless is_forced, the tables are read only if the catalog's fingerprint has changed. */
void catalog_poller_start(Runtime *runtime, bool is_forced);
void request_poller_start(Runtime *runtime, GPtrArray *completed_ids); /* takes the IDs */

/* copy_runner.c */
void copy_runner_enqueue(Runtime *runtime, const Action *action);
void copy_runner_dispatch(Runtime *runtime);

/* Lets the pass's rows be written, or makes its waiting workers abort it. Does nothing if no pass is running. */
void copy_runner_resume(Runtime *runtime, const TableState *table, bool is_accepted);

/* While stopping: releases the waiting workers, and the copies that have none. */
void copy_runner_release_all(Runtime *runtime);
