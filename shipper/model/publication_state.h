/*
 * How a table is published, as one of the dependencies of its TableSchema. pgoutput does not say what it has left out,
 * so two such states must show that the table was published in the same way all the time between them.
 */
#pragma once

#include "common/lsn.h"
#include "common/memory.h"

constexpr char PUBLICATION_STATE_PREFIX = 'p';

/*
 * A row of pg_publication. Its xmin shows that it was updated, and its line pointer how often: each version takes the
 * page's lowest unused one, and the slot's catalog_xmin keeps the versions since the last poll from being pruned.
 */
typedef struct PublicationVersion
{
	Oid oid;
	uint32_t xmin;
	uint32_t operations;     /* a bit for each of insert, update, delete and truncate */
	uint32_t options_digest; /* of the owner and the options that leave a published table's rows the same */
	uint32_t page_digest;    /* of the file and the block */
	uint32_t offset;
	uint32_t run_offset;  /* every line pointer from here to offset holds a live row */
	uint32_t last_offset; /* of any live row on the page */
	bool is_page_dense;   /* every line pointer up to last_offset holds a live row */
	bool is_page_unpruned;
	bool is_managed_by_leaf; /* wal2bq manages it, and has turned publish_via_partition_root off */
} PublicationVersion;

/* One reason for which a table is published: its own entry, an ancestor's or a schema's, or FOR ALL TABLES. */
typedef struct PublicationMembership
{
	Oid oid;         /* of that catalog row, which is never updated */
	uint32_t digest; /* changes when the table leaves that schema or ancestor, even if it returns */
} PublicationMembership;

/* memberships is an array of PublicationMembership. removed_count is the number of removed rows
 * that could have changed how the table was published; only a vacuum lowers it. The caller frees the result. */
char *publication_state_format(const PublicationVersion *version, const GArray *memberships, uint32_t removed_count);

/* Why changes may have been left out between the two states; NULL if none was. Either is NULL while it is unpublished.
 */
const char *publication_state_get_gap_reason(const char *old, const char *new);
