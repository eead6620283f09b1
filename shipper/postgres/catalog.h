/*
 * The selected tables in one snapshot of PostgreSQL's catalog. Names are in the connection's encoding, so those from a
 * SQL_ASCII database may be invalid UTF-8. Every const string points into Catalog.results.
 */
#pragma once

#include "format/relation_schema.h"
#include "model/catalog_version.h"
#include "model/publication_state.h"
#include "model/partition_router.h"
#include "postgres/session.h"

typedef struct Attribute
{
	int attnum;
	const char *name;
	Oid type;
	int32_t typmod;
	Oid collation;
	int length; /* attlen */
	uint32_t xmin;
	Oid key_oid;    /* its relation's, as in CatalogVersion */
	char generated; /* attgenerated: 's' for stored, 'v' for virtual, else 0 */
	bool is_key;
	bool is_identity; /* in the replica identity index */
	bool is_granted;  /* the role has the column-level SELECT privilege */
	const char *missing_value;
	const char *comment;
} Attribute;

/* A row of pg_publication_rel. */
typedef struct PublicationEntry
{
	Oid oid; /* 0 if there is none */
	const char *row_filter;
	const char *column_list; /* attribute numbers separated by spaces; NULL for all */
} PublicationEntry;

/*
 * An inheritance child that is not selected itself. Its rows belong to its owner: its nearest selected ancestor. A
 * partition that the managed publication lists instead of its table has one too.
 */
typedef struct InheritanceChild
{
	GPtrArray *owners; /* of Relation, at least one. If there are several, each of them is skipped */

	/* As in SelectedTable, because a child is published under its own OID, with its own columns. */
	const struct Publication *publication;
	PublicationEntry entry;
	Oid member_oid;
	GPtrArray *published_attributes;
} InheritanceChild;

/* Any table or partition, selected or not. */
typedef struct Relation
{
	Oid oid;
	Oid schema_oid;
	const char *schema;
	const char *name;
	const char *qualified_name; /* quoted */
	const char *quoted_schema;
	const char *only_keyword; /* excludes inheritance children in a FROM clause; empty for a partitioned table */
	char kind;                /* relkind */
	char identity;            /* relreplident */
	uint32_t filenode;
	Oid toast_oid;
	int natts;
	int64_t row_count; /* as of the last ANALYZE, as is byte_count; -1 if there was none */
	int64_t byte_count;
	bool is_logged;
	bool has_schema_usage;
	bool is_readable; /* the role has the table-level SELECT privilege */
	bool has_row_security;
	bool is_owned;
	bool is_compressed;      /* a hypertable, as in timescaledb.h */
	bool is_extension_table; /* as in TableName */
	struct Relation *parent; /* NULL unless it is a partition */
	GPtrArray *parents;      /* of Relation: every direct parent, by partitioning or inheritance */
	uint32_t attach_xid;     /* the transaction that made it a partition or a child; the sum, if there are several */
	GPtrArray *children;     /* its direct partitions */
	struct Relation *partitioned_table; /* for a leaf partition, the selected ancestor that holds its rows; or NULL */
	bool is_created_as_partition;       /* by PARTITION OF; it has not been detached or rewritten since */
	bool is_default;                    /* as in LeafVersion */
	uint32_t schema_xid;                /* the transaction that put it in its schema */
	uint32_t min_column_xid;            /* only for a partitioned table; attaching or detaching it changes this */
	PublicationEntry entries[PUBLICATION_COUNT];
	bool is_excepted; /* by the EXCEPT clause of the user's publication */
	bool is_selected;
	struct SelectedTable *table; /* NULL unless it is selected, and among the tables that were read */
	InheritanceChild *child;     /* or NULL */

	/* Only for selected tables, their leaves, and relations that the column policy covers. */
	Attribute *attributes;
	int attribute_count;
	bool logs_key;     /* the UPDATEs and DELETEs of this leaf identify the row */
	bool has_identity; /* publishing this leaf makes no UPDATE or DELETE fail */

	/* If its table has a key that is not unique in this leaf, the statement that makes it unique; otherwise NULL. */
	char *missing_key_sql;
} Relation;

typedef struct Publication
{
	const char *name;
	Oid oid; /* 0 if it does not exist */
	PublicationVersion version;
	bool is_for_all_tables;
	bool is_via_root;
	bool publishes_inserts;
	bool publishes_truncates;
	bool publishes_all_operations;
	bool publishes_generated; /* stored generated columns */
	bool is_alterable;        /* by this role on this server; or, if it does not exist, creatable */
	PGresult *members;        /* sorted by "schema", which is 0 for a table */
} Publication;

typedef enum SkipReason
{
	SKIP_NONE,
	SKIP_UNLOGGED,
	SKIP_UNREADABLE,
	SKIP_ROW_SECURITY,
	SKIP_SETTINGS, /* of wal2bq, or of the publication */
	SKIP_UNPUBLISHED
} SkipReason;

/* The row filter that rules give a table, as distinct from a publication's. */
typedef struct RuleFilter
{
	char *condition;
	GPtrArray *attributes; /* of Attribute: those that it uses */
	char *description;     /* of those, for RelationSchema.filter_columns */
	char *statement;       /* takes a text array for each of them, and returns a boolean for each row */
	char *rejection;       /* why it is invalid; NULL if it is valid */
} RuleFilter;

typedef struct SelectedTable
{
	Relation *relation;
	GPtrArray *leaves;   /* of Relation: its leaf partitions, or else the table itself and then its children */
	GPtrArray *children; /* of Relation: the inheritance children that it owns */

	const Publication *publication; /* the one that sends its changes, if any */
	PublicationEntry entry;         /* the row filter and column list that apply there */
	Oid member_oid;                 /* the entry that publishes it, which may be an ancestor's or a schema's */
	RuleFilter *rule_filter;        /* or NULL */
	bool is_insert_only;
	const Publication *target_publication; /* the managed one that suits its replica identity */
	bool is_pending_publication;           /* it is skipped only until source_sync_publication has run */

	/* If it is skipped, only the OID and the names in schema are sure to be set among the members after these. */
	SkipReason skip_reason;
	char *skip_message;
	char *skip_hint;

	RelationSchema schema;
	PartitionRouter *router;     /* NULL unless the decoder is pgoutput, and supports its partition keys */
	CatalogVersion *version;     /* NULL for the plugin */
	GPtrArray *dependencies;     /* strings: the "facts" of docs/format.md */
	int64_t object_names_digest; /* as in TableSchema, with the next two */
	bool has_object_name_key;
	GArray *earlier_names_digests;
	GPtrArray *omitted_columns;       /* names of selected columns that the decoder does not send */
	GPtrArray *published_attributes;  /* of Attribute: what the decoder can send, selected or not */
	bool has_denied_column;           /* the role lacks the column-level SELECT privilege on a selected column */
	bool has_identity;                /* publishing it makes no UPDATE or DELETE fail */
	const Relation *leaf_without_key; /* a leaf whose UPDATEs and DELETEs do not identify the row */
} SelectedTable;

/* A GRcBox: reference-counted, not atomically. */
typedef struct Catalog
{
	Source *source;
	const char *role;     /* quoted */
	GPtrArray *relations; /* by ascending OID, as are the tables */
	GHashTable *relations_by_oid;
	GPtrArray *tables; /* of SelectedTable, which their relations own */
	Publication publications[PUBLICATION_COUNT];
	PGresult *removed_members; /* as in publication_membership.h */
	int server_version;
	PGresult *types; /* sorted by "type", as are the dependencies */
	PGresult *dependencies;
	PGresult *object_names;   /* NULL if no selected table prints any */
	json_object *names;       /* what the column policy has observed; NULL if it is disabled */
	unsigned policy_revision; /* the tables reflect the policy at least up to it */
	GPtrArray *results;
} Catalog;

Catalog *catalog_new(Source *source, int server_version);
void catalog_unref(Catalog *catalog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_unref)

/* Each returns NULL if there is none. */
Relation *catalog_find_relation(const Catalog *catalog, Oid oid);
const SelectedTable *catalog_find_table(const Catalog *catalog, Oid oid);
const Attribute *relation_find_attribute(const Relation *relation, const char *name, int likely_index);

/* The index of the Attribute with that name, or -1. The search starts at likely_index. */
int attributes_find_index(const GPtrArray *attributes, const char *name, int likely_index);

/* The selected table that is relation or owns it as an inheritance child; NULL if none of those read does. */
const SelectedTable *relation_get_table(const Relation *relation);

/* Takes ownership of message and hint. Only a table's first reason is reported. */
void skip_table(SelectedTable *table, SkipReason reason, char *message, char *hint);

/* Whether the role can read every row of the leaf under the leaf's own name. */
static inline bool
relation_is_accessible(const Relation *leaf)
{
	return leaf->has_schema_usage && leaf->is_readable && !leaf->has_row_security;
}

static inline bool
relation_is_keyless_child(const Relation *leaf)
{
	return leaf->missing_key_sql != nullptr;
}

/* The relation's name, then those of its ancestors. The caller frees the array. */
TableName *relation_get_ancestry(const Relation *relation, int *count);

/* Whether a table pattern matches the relation or one of its ancestors. */
bool relation_matches_ancestry(const Relation *relation, const char *pattern);

/* The statement after which a leaf's UPDATEs and DELETEs identify the row. The caller frees it. */
char *relation_get_identity_hint(const Relation *leaf);
