/* A table's columns, key and partitions: a "shape" of docs/format.md, with the BigQuery names of its columns. */
#pragma once

#include "common/error.h"
#include "format/kind.h"
#include "model/catalog_version.h"
#include "model/oid_set.h"
#include "model/watermark.h"

typedef struct Column
{
	int attnum;
	char *name;  /* in PostgreSQL */
	char *field; /* in lines */
	Oid type;
	ValueKind kind;
	bool is_array;
	bool is_toastable;
	bool is_hashed;
	bool is_key;
	char *comment;

	/* NULL without a type override. Otherwise it identifies what shapes the values besides type and kind; often empty.
	 */
	char *conversion;

	/* What rows older than the column hold, as in attmissingval. */
	char *missing_value;
	char *missing_value_exact;
	bool is_missing_value_unknown;

	/* Set by table_record_bind_schema. */
	int log_index;     /* in TableRecord.log_columns */
	char *log_name;    /* of that log column */
	char *target_name; /* in the replica and the views */
	Position added_at; /* log rows below it take the missing value; unset if none do */
} Column;

/* Reference-counted. Only the holder of the sole reference may modify it, so threads can share it. */
typedef struct TableSchema
{
	Oid oid;
	char *schema;
	char *name;
	int natts;
	bool is_partitioned;
	bool has_leaf_keys;     /* its key is that of its partitions, and unique only within each */
	bool has_full_identity; /* "whole_rows" */
	GPtrArray *columns;     /* of Column, by ascending attnum */
	GPtrArray *key;         /* of Column, borrowed; empty for a multiset */
	char *storage;          /* changes when the table is rewritten */
	char *filter_columns;   /* those that the row filter of its rules uses; NULL without one */
	char *skip_reason;      /* from the catalog only: why the table cannot be replicated, and the fix */

	/* Empty unless is_commit_time: a schema sent inside a transaction ("settled" is false) omits them. */
	bool is_commit_time;
	OidSet *leaves;
	OidSet *created_leaves;  /* "born": created empty by this transaction */
	GPtrArray *dependencies; /* "facts": sorted strings; with pgoutput, a row's schema has some */
	CatalogVersion *version; /* only with pgoutput; NULL in a record from 0.1.0 */

	/* From the catalog only: changes with the object names that a regclass or similar column can print; 0 if none. */
	int64_t object_names_digest;
	bool has_object_name_key; /* such a column is in the key */

	/* Of int64_t: the digest before each of the newest objects was created. NULL if a creation needs a copy too. */
	GArray *earlier_names_digests;

	/* From pgoutput's rows only: a leaf that has written some of those that follow; 0 if there is none to report. */
	Oid row_leaf;
	bool is_row_leaf_omitted; /* those rows have no _leaf */

	/* Estimates, from the catalog only. */
	int64_t row_count;
	int64_t byte_count;

	_Atomic int reference_count; /* not a GRcBox, whose synchronization ThreadSanitizer cannot see */
} TableSchema;

/* Reads a shape from the source, or one that table_schema_to_json wrote. log_index is left for the record to set. */
[[nodiscard]] TableSchema *table_schema_from_json(json_object *json, Error *error);
json_object *table_schema_to_json(const TableSchema *schema);

/* These three take NULL. */
TableSchema *table_schema_ref(const TableSchema *schema);
void table_schema_unref(TableSchema *schema);
void table_schema_assign(TableSchema **target, const TableSchema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableSchema, table_schema_unref)

/* A deep copy, which the caller may modify. */
TableSchema *table_schema_copy(const TableSchema *schema);

/* Replaces is_commit_time, leaves, dependencies and version with those of source, a schema of the same table. */
void table_schema_copy_commit_time_fields(TableSchema *schema, const TableSchema *source);

/* Adds the dependencies of source that schema lacks. */
void table_schema_add_dependencies(TableSchema *schema, const TableSchema *source);

/* A deep copy, for the columns of a schema. */
Column *column_copy(const Column *column);

/* Rows older than the column then hold NULL. */
void column_clear_missing_value(Column *column);

/* Each returns NULL if there is no such column. */
Column *table_schema_find_attnum(const TableSchema *schema, int attnum);
Column *table_schema_find_name(const TableSchema *schema, const char *name);
Column *table_schema_find_target(const TableSchema *schema, const char *target_name);

/* Whether it holds the rows of inheritance children, which are its leaves. Its key is then not unique. */
static inline bool
table_schema_has_children(const TableSchema *schema)
{
	return !schema->is_partitioned && schema->leaves->len > 0;
}

/* Whether _key includes the OID of a row's leaf, because two leaves can hold equal keys. */
static inline bool
table_schema_has_leaf_in_key(const TableSchema *schema)
{
	return schema->has_leaf_keys || table_schema_has_children(schema);
}

/* Whether readers would see the same columns. */
bool table_schema_columns_equal(const TableSchema *a, const TableSchema *b);

/* Whether the leaves and dependencies are also equal, where both schemas have them. */
bool table_schema_equal(const TableSchema *a, const TableSchema *b);

/* Whether storage and version are equal, which table_schema_equal ignores. */
bool table_schema_has_same_version(const TableSchema *a, const TableSchema *b);

/* Whether the object names in rows that were read under known_digest, an earlier object_names_digest, stay valid. */
bool table_schema_keeps_object_names(const TableSchema *schema, int64_t known_digest);

/* Why rows stored under the old schema are invalid under the new one; NULL if they stay valid. */
const char *table_schema_get_incompatibility(const TableSchema *old, const TableSchema *new);

/* The same for a decoder that reports nothing of what happened between the two. */
const char *table_schema_get_polled_incompatibility(const TableSchema *old, const TableSchema *new);
