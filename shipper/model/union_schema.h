/*
 * A union is one log and one replica for the rows of several source tables, its members. Each member keeps its own
 * record, and is one leaf of the union's. Columns are matched by name.
 */
#pragma once

#include "model/table_record.h"

/* The first column of a union, which names the row's member. */
#define SOURCE_COLUMN "_source"

/* A member's value of SOURCE_COLUMN. The caller frees it. */
char *union_format_source(const Config *config, const char *schema, const char *name);

/* The _key in a union of the row that has key in the member with that source. The caller frees it. */
char *union_format_key(const char *source, const char *key);

/*
 * The schema of a member's lines once they have SOURCE_COLUMN, bound to the log columns of union_record. It adds those
 * that are missing. schema must be bound to member.
 */
TableSchema *union_bind_member_schema(TableRecord *union_record, const TableRecord *member, const TableSchema *schema);

/* A member's schema with the names that its columns have in the union's target_schema; NULL if that lacks one. */
TableSchema *union_project_schema(const TableRecord *union_record, const TableSchema *schema);

/* Whether the union's log has had rows of the relation. */
bool union_has_held_relation(const TableRecord *union_record, Oid oid);

/*
 * Sets conflicts[i] to why schemas[i] cannot be a member, or to NULL; the caller frees each. A column has the type that
 * most of the schemas give it. A tie goes to the type in current, which may be NULL, and then to the first.
 */
void union_find_conflicts(const GPtrArray *schemas, const TableSchema *current, char **conflicts);

/* The union's schema for members with no conflict, bound to union_record. */
TableSchema *union_build_schema(TableRecord *union_record, const GPtrArray *schemas);

/* Why a member's stored rows are invalid under new, although a table of its own could keep them; NULL if they are not.
 */
const char *union_get_incompatibility(const TableSchema *old, const TableSchema *new);
