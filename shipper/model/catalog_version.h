/*
 * The catalog rows of one table, as one read found them. pgoutput reports no DDL, but DDL changes these even if it is
 * undone, so two versions show what may have happened between them.
 */
#pragma once

#include "common/json.h"
#include "common/lsn.h"

/* A row of pg_attribute that is not dropped, whether or not its column is selected. */
typedef struct AttributeVersion
{
	int attnum;
	uint32_t xmin;
	Oid type;
	int length;        /* attlen, which only a rewrite changes */
	bool is_published; /* a Relation message lists it */
} AttributeVersion;

/* A relation that stores rows: a leaf partition, an inheritance child, or an unpartitioned table itself. */
typedef struct LeafVersion
{
	Oid oid;
	uint32_t filenode;
	Oid toast_oid; /* reltoastrelid: TRUNCATE, VACUUM FULL and CLUSTER keep it, and ALTER TABLE's rewrites do not */
	bool can_be_unlogged; /* no publication lists it, so PostgreSQL allows SET UNLOGGED */
	uint32_t
	    membership;  /* changes if it leaves the table or the publication for a while, or gets another key of its own */
	bool is_default; /* it or an ancestor is a DEFAULT partition; set only if the table is_routable */
	bool is_created_as_partition; /* and has been one ever since, so the table's publication has sent all its rows */
	bool has_generated_column;    /* a published one, so SET EXPRESSION can rewrite this leaf and not alter its table */
} LeafVersion;

/* Reference-counted. Only the holder of the sole reference may modify it, so threads can share it. */
typedef struct CatalogVersion
{
	int natts;
	Oid key_oid; /* of the key's constraint, or else of its index; 0 if there is no key */
	bool has_column_list;
	bool is_truncate_published;
	bool has_via_root_option; /* under a published ancestor, pgoutput would send its changes as that ancestor's */
	uint32_t ancestry_digest; /* changes whenever one of its ancestors is attached or detached; 0 if it has none */

	/* Only for a partitioned table. */
	bool is_via_root; /* pgoutput sends its rows without their partition, and omits the TRUNCATE of one */
	bool is_routable; /* the decoder can find a row's partition from the bounds */
	uint32_t publication_xmin;

	GArray *attributes; /* of AttributeVersion, by ascending attnum; empty if only natts is known */
	GArray *leaves;     /* of LeafVersion, by ascending OID */

	_Atomic int reference_count;
} CatalogVersion;

CatalogVersion *catalog_version_new(int natts);

/* Call it after adding attributes or leaves. */
void catalog_version_sort(CatalogVersion *version);

/* These three take NULL. */
CatalogVersion *catalog_version_ref(const CatalogVersion *version);
void catalog_version_unref(CatalogVersion *version);
void catalog_version_assign(CatalogVersion **target, const CatalogVersion *version);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CatalogVersion, catalog_version_unref)

/* The version is the member of object with that name, which is absent for NULL. */
CatalogVersion *catalog_version_from_json(json_object *object, const char *name);
void catalog_version_to_json(json_object *object, const char *name, const CatalogVersion *version);

/* Each returns NULL if there is none. */
const AttributeVersion *catalog_version_find_attribute(const CatalogVersion *version, int attnum);
const LeafVersion *catalog_version_find_leaf(const CatalogVersion *version, Oid oid);

bool catalog_version_has_same_attributes(const CatalogVersion *a, const CatalogVersion *b);

/* Takes NULL. */
bool catalog_version_equal(const CatalogVersion *a, const CatalogVersion *b);

/* Whether a leaf of both versions has a new relfilenode. */
bool catalog_version_has_new_files(const CatalogVersion *old, const CatalogVersion *new);

/* Whether the table may have been below a published root meanwhile, which then received its changes. */
bool catalog_version_may_have_had_root(const CatalogVersion *old, const CatalogVersion *new);

/* Why the rows of a leaf may have changed with no message in the stream; NULL if they cannot have. */
const char *catalog_version_get_leaf_change(const CatalogVersion *old, const CatalogVersion *new, Oid leaf);
