/*
 * Snapshots on copy_source, a physical standby. Before PostgreSQL 16 a standby has no logical slot to give a snapshot
 * its LSN. But it makes commits visible in WAL order, so a snapshot that is taken while it replays nothing holds
 * exactly the commits below its replay LSN.
 */
#pragma once

#include "postgres/session.h"
#include "postgres/slot.h"

/* Fails unless copy_source is a standby of the source, on its timeline, with the same database and role. */
[[nodiscard]] bool standby_check(Source *source, Error *error);

/*
 * As slot_export_snapshot, whose LSN on the primary is a lower bound for this one. The connection is in the snapshot's
 * transaction. observer must not be NULL.
 */
[[nodiscard]] Connection *standby_export_snapshot(Source *source, const WaitObserver *observer,
                                                  ExportedSnapshot *snapshot, Error *error);

/*
 * Call it after the imports, with the exporting connection. Before recovery removes rows, it lists the transactions
 * that can see them once, and waits only for those; one that imports their snapshot meanwhile would silently miss rows.
 * Returns whether no such wait can have started before the imports. If not, only the exporter may read.
 */
bool standby_protects_imports(Connection *exporter);
