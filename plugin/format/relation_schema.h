/* The schema of a replicated table, and its serialization as the "shape" object of docs/format.md. */
#ifndef WAL2BQ_RELATION_SCHEMA_H
#define WAL2BQ_RELATION_SCHEMA_H

#include "buffer.h"
#include "types.h"

constexpr int FORMAT_VERSION = 1;

/* A byte range of RelationSchema.prepared. */
typedef struct Fragment
{
	uint32_t start;
	uint32_t len;
} Fragment;

/* Strings are borrowed. They are UTF-8, except that they may contain invalid bytes. */
typedef struct RelationColumn
{
	int attnum;
	const char *name;
	ColumnType type;
	bool key;
	bool hashed;
	const char *source_types;   /* the JSON of "source_types" in docs/format.md, or nullptr */
	const char *comment;        /* or nullptr */
	const char *missing_value;  /* text representation of the element of attmissingval, or nullptr */
	bool missing_value_unknown; /* the leaf partitions disagree on missing_value */

	/* Set by relation_schema_prepare. */
	bool toastable;
	Fragment member;     /* ,"field": */
	Fragment exact_name; /* "name": */
} RelationColumn;

typedef struct RelationSchema
{
	uint32_t oid;
	const char *namespace_name;
	const char *name;
	int natts;
	bool partitioned;
	bool has_leaf_keys;     /* it is partitioned, and its key is that of its leaves: unique only within each */
	bool has_full_identity; /* every leaf has REPLICA IDENTITY FULL */
	uint64_t storage_hash;  /* the sum of hash_leaf_storage over the leaves; an unpartitioned table is its own leaf */
	uint32_t row_leaf;      /* set only by the shipper, with the next: "leaf" and "leaf_omitted" */
	bool is_row_leaf_omitted;
	const char *filter_columns; /* those that its condition uses, as from condition_describe_column; or nullptr */
	RelationColumn *columns;    /* the selected columns, by ascending attnum */
	int column_count;

	/* Set by relation_schema_prepare. The owner frees prepared. */
	int key_count;   /* 0 for a table without a key, which is a multiset of rows */
	Fragment header; /* the start of every line, up to the value of _op */
	struct Buffer prepared;
} RelationSchema;

/* The additional members of a schema sent at commit. The arrays may hold duplicates, and are sorted in place. */
typedef struct CommitTimeSchema
{
	uint32_t *leaves;
	int leaf_count;
	uint32_t *created_partitions; /* the leaves that this transaction created */
	int created_partition_count;
	const char **dependencies; /* catalog state that stored values depend on */
	int dependency_count;
	bool is_as_of_row; /* not sent at commit after all: it has only some dependencies */
} CommitTimeSchema;

uint64_t hash_leaf_storage(uint32_t leaf, uint32_t relfilenode);

/* Assigns the field names and preformats the fragments that every line repeats. A "gone" line needs no columns. */
void relation_schema_prepare(RelationSchema *schema);

/* Fragments are copied in fixed-size blocks, so prepared is padded with this many bytes to keep the reads in bounds. */
constexpr size_t FRAGMENT_BLOCK_BYTES = 32;

static inline void
relation_schema_add_fragment(struct Buffer *out, const RelationSchema *schema, Fragment fragment)
{
	const char *source = schema->prepared.data + fragment.start;
	char *end = buffer_reserve(out, fragment.len + FRAGMENT_BLOCK_BYTES);

	memcpy(end, source, FRAGMENT_BLOCK_BYTES);
	for (size_t offset = FRAGMENT_BLOCK_BYTES; offset < fragment.len; offset += FRAGMENT_BLOCK_BYTES)
		memcpy(end + offset, source + offset, FRAGMENT_BLOCK_BYTES);
	out->len += fragment.len;
}

/* Returns the column's field name, including its quotes. */
static inline Fragment
relation_column_get_field(const RelationColumn *column)
{
	return (Fragment) {column->member.start + 1, column->member.len - 2};
}

/* Appends the "shape" object. commit_schema may be nullptr. */
void relation_schema_add_object(struct Buffer *out, const RelationSchema *schema, CommitTimeSchema *commit_schema);

#endif
