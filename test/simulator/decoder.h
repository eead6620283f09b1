/* What the shipper sees of the source: schemas under its column rules, and the lines of either decoder. */
#pragma once

#include "model/column_policy.h"
#include "source.h"

typedef enum LineKind
{
	LINE_ROWS,
	LINE_SCHEMA,
	LINE_GONE,
	LINE_STALE,
	LINE_PROGRESS /* every commit below lsn has been sent */
} LineKind;

typedef struct Line
{
	LineKind kind;
	Lsn lsn;
	const Commit *commit;
	Oid oid;
	bool is_commit_time;       /* its position follows those of the transaction's rows */
	const TableSchema *schema; /* borrowed from the cache */
	Oid row_leaf;              /* as in TableSchema */
} Line;

/* One replication connection. */
typedef struct LineDecoder
{
	Lsn lsn; /* of the next commit to decode */
	ColumnPolicy *policy;
	unsigned policy_revision;
	int sent_versions[MAX_RELATIONS]; /* Relation.version when the relation was last described */
	bool is_gone[MAX_RELATIONS];      /* pgoutput only, as is the next */
	bool is_outdated[MAX_RELATIONS];
	bool is_reported_leaf[MAX_RELATIONS];
	GQueue lines; /* of Line: decoded, and not yet received */
} LineDecoder;

/* Discards the lines, and starts a new connection at lsn. */
void decoder_reset(LineDecoder *decoder, Lsn lsn, ColumnPolicy *policy);

/* Decodes the next commit, or reports the end of the WAL. Returns false if that has been reported already. */
bool decoder_advance(LineDecoder *decoder);

/* The schema as a catalog query returns it. Valid until schema_cache_clear. */
const TableSchema *schema_cache_get(ColumnPolicy *policy, const Catalog *catalog, const Relation *table);
const TableSchema *schema_cache_get_blocked(const Relation *table);
void schema_cache_clear();
