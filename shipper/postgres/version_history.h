/*
 * The catalog versions of each table that the stream may still need, each with the LSN from which it is a lower bound:
 * a transaction that commits there or later sees that version or a newer one. Thread-safe.
 */
#pragma once

#include "model/table_record.h"

typedef struct VersionHistory VersionHistory;

VersionHistory *version_history_new();
void version_history_free(VersionHistory *history);

void version_history_add(VersionHistory *history, Oid oid, Lsn lsn, const CatalogVersion *version);

/* Adds the versions in records, an array of TableRecord, for a stream that starts at flushed. */
void version_history_load(VersionHistory *history, const GPtrArray *records, Watermark flushed);

/* No commit below lsn will be decoded again, so the versions that only those need may be discarded. */
void version_history_confirm(VersionHistory *history, Lsn lsn);

/* Returns a reference to the tightest lower bound for the commit, or NULL if there is none. */
CatalogVersion *version_history_find(VersionHistory *history, Oid oid, Lsn commit_lsn);

/* Discards the tables that are not keys of relations_by_oid. */
void version_history_retain(VersionHistory *history, GHashTable *relations_by_oid);
