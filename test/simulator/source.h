/* PostgreSQL: a WAL of commits, each with the catalog and the rows that it leaves. */
#pragma once

#include "simulation.h"

constexpr int MAX_COMMITS = 40; /* the bits of a RowSet above it are the initial rows */
constexpr int MAX_RELATIONS = 16;
constexpr int MAX_ATTNUM = 8;
constexpr Oid FIRST_OID = 100;

/* Every relation starts with these columns. The rule excludes "secret" and hashes "email". */
enum
{
	ATTNUM_ID = 1,
	ATTNUM_SECRET,
	ATTNUM_EMAIL,
	ATTNUM_NOTE
};

typedef struct Attribute
{
	uint8_t rename_count;
	bool is_dropped;
	bool has_default;
	bool is_integer;
	uint8_t rewrite_count;
} Attribute;

typedef struct Layout
{
	int natts;
	int change_count;
	Attribute attributes[MAX_ATTNUM + 1]; /* by attnum */
} Layout;

typedef struct Relation
{
	Oid oid;
	int name;        /* NAME_UNSELECTED for a leaf, and once it is dropped */
	bool is_blocked; /* it keeps blocked_name in the catalog, but the stream and copies treat it as unselected */
	int blocked_name;
	Oid parent; /* of a leaf, otherwise 0 */
	bool is_dropped;
	bool is_partitioned;
	bool has_changed_parent;
	unsigned used_names; /* a bit for each name that it has had */
	int version;         /* identifies its schema within the history */
	int storage;
	int membership; /* identifies its entry in the publication */
	Layout layout;
	RowSet rows; /* none if it is partitioned */

	unsigned restricted_mask; /* a bit for each attnum whose values must never be sent, whatever is renamed later */
} Relation;

typedef struct Catalog
{
	int relation_count;
	int last_version;
	Relation relations[MAX_RELATIONS];
} Catalog;

typedef enum CommitKind
{
	COMMIT_INSERT,
	COMMIT_DELETE,
	COMMIT_TRUNCATE,
	COMMIT_TRUNCATE_LEAF,
	COMMIT_STALE, /* changes a row, and no line can say how */
	COMMIT_REWRITE,
	COMMIT_ADD_COLUMN,
	COMMIT_ADD_DEFAULT_COLUMN,
	COMMIT_DROP_COLUMN,
	COMMIT_RENAME_COLUMN,
	COMMIT_RENAME_RESTRICTED_COLUMN,
	COMMIT_VACUUM_FULL,
	COMMIT_CREATE_TABLE,
	COMMIT_DROP_TABLE,
	COMMIT_RENAME_TABLE,
	COMMIT_SWAP_TABLES,
	COMMIT_TOGGLE_BLOCK, /* a REVOKE, or the GRANT that undoes it */
	COMMIT_CREATE_LEAF,
	COMMIT_ATTACH_LEAF,
	COMMIT_DETACH_LEAF,
	COMMIT_KIND_COUNT
} CommitKind;

typedef struct Commit
{
	CommitKind kind;
	Lsn lsn;
	Oid table;
	Oid leaf; /* the relation that stores the rows; the table itself unless that is partitioned */
	RowSet added;
	RowSet removed;
	bool has_unchanged_toast;
	int key_change_count;
	Catalog catalog; /* after the commit */
} Commit;

/* The WAL that a commit record takes. */
constexpr Lsn RECORD_BYTES = 8;

typedef struct Source
{
	Lsn lsn; /* the end of the WAL */
	Lsn confirmed_lsn;
	int connection_count;
	int commit_count;
	Commit commits[MAX_COMMITS]; /* the first creates the initial tables, before the slot */
} Source;

extern Source source;

void source_init();

/* Commits a random transaction of this kind. Does nothing if no relation allows it. */
void source_try_commit(CommitKind kind);

/* Writes WAL that has no commit, as the creation of a temporary slot does. Returns the new end. */
Lsn source_advance_lsn();

/* After the commits below lsn. */
const Catalog *source_get_catalog(Lsn lsn);

/* Every row that has ever been inserted into the relation. */
RowSet source_get_inserted_rows(Oid leaf);

/* Each returns NULL if there is none. */
const Relation *catalog_find_oid(const Catalog *catalog, Oid oid);
const Relation *catalog_find_name(const Catalog *catalog, int name);
const Relation *catalog_find_blocked(const Catalog *catalog, int name);

#define RELATION_EACH(relation, catalog)                                                                               \
	for (auto relation = (catalog)->relations; relation < (catalog)->relations + (catalog)->relation_count; relation++)

/* Whether the relation stores rows of the table. */
static inline bool
relation_belongs_to(const Relation *relation, Oid table)
{
	return (relation->parent ?: relation->oid) == table;
}

RowSet catalog_get_rows(const Catalog *catalog, Oid table);
