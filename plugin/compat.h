/* All differences between PostgreSQL 14 and 19. Include it first, instead of postgres.h. */
#ifndef WAL2BQ_COMPAT_H
#define WAL2BQ_COMPAT_H

#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_publication_rel.h"
#include "miscadmin.h"
#include "replication/logical.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 200000
#error "this release of wal2bq supports PostgreSQL 14 to 19"
#endif

#if PG_VERSION_NUM >= 150000 && PG_VERSION_NUM < 190000
#define get_commit_time(txn) ((txn)->xact_time.commit_time)
#else
#define get_commit_time(txn) ((txn)->commit_time)
#endif

#if PG_VERSION_NUM >= 150000
#define update_progress(ctx, skipped) OutputPluginUpdateProgress(ctx, skipped)
#define PUBLICATION_CACHES PUBLICATIONOID, PUBLICATIONRELMAP, PUBLICATIONNAMESPACEMAP
#define schema_is_published(schema, publication) SearchSysCacheExists2(PUBLICATIONNAMESPACEMAP, schema, publication)
#define get_published_filter(tuple, isnull)                                                                            \
	SysCacheGetAttr(PUBLICATIONRELMAP, tuple, Anum_pg_publication_rel_prqual, isnull)
#define get_published_columns(tuple, isnull)                                                                           \
	SysCacheGetAttr(PUBLICATIONRELMAP, tuple, Anum_pg_publication_rel_prattrs, isnull)
#else
#define update_progress(ctx, skipped) OutputPluginUpdateProgress(ctx)
#define PUBLICATION_CACHES PUBLICATIONOID, PUBLICATIONRELMAP
#define schema_is_published(schema, publication) false
#define get_published_filter(tuple, isnull) (*(isnull) = true, (Datum) 0)
#define get_published_columns(tuple, isnull) (*(isnull) = true, (Datum) 0)
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define SERVER_REPORTS_PROGRESS true
#define schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#else
#define SERVER_REPORTS_PROGRESS false
#define schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#pragma GCC visibility push(default)
extern const Pg_magic_struct *PG_MAGIC_FUNCTION_NAME(void);
extern void _PG_output_plugin_init(OutputPluginCallbacks *callbacks);
#pragma GCC visibility pop
#endif

#if PG_VERSION_NUM >= 170000
#define get_change_tuple(tuple_buffer) (tuple_buffer)
#else
#define get_change_tuple(tuple_buffer) ((tuple_buffer) ? &(tuple_buffer)->tuple : nullptr)
#endif

#if PG_VERSION_NUM >= 180000
#define is_virtual_column(attribute) ((attribute)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#define expand_virtual_columns(expression, relation) expand_generated_columns_in_expr(expression, relation, 1)
#else
#define is_virtual_column(attribute) false
#define expand_virtual_columns(expression, relation) (expression)
#endif

#endif
