/* What the event triggers have reported of one table: the "report" member of a ddl line. */
#pragma once

#include "model/catalog_version.h"
#include "model/oid_set.h"

typedef struct DdlReport
{
	/* NULL unless a statement altered columns: the attributes and files after it, and the attributes before it. */
	CatalogVersion *version;
	char *previous_attributes;

	OidSet *removed_leaves; /* detached or dropped */
	Oid created_leaf;       /* 0, or a table that was created as a partition */
	uint32_t membership;    /* of created_leaf, as in LeafVersion */

	/* If not 0, the rows that follow were matched on the assumption that the table still had this many attributes. */
	int assumed_natts;
} DdlReport;

/* Returns NULL if json is NULL. */
DdlReport *ddl_report_from_json(json_object *json);
void ddl_report_free(DdlReport *report); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DdlReport, ddl_report_free)

/*
 * The table as the statement found it, given an earlier version. NULL if a column was added or dropped in between,
 * which means that a report is missing. The files are those after the statement, since a rewrite is reported
 * separately.
 */
CatalogVersion *ddl_report_get_previous_version(const DdlReport *report, const CatalogVersion *version);

/*
 * Each returns a copy of version with one part of the report applied. What no report covers, such as the key and new
 * leaves, stays as it is for a catalog poll to compare.
 */
CatalogVersion *ddl_report_apply_files(const DdlReport *report, const CatalogVersion *version);
CatalogVersion *ddl_report_apply_attributes(const DdlReport *report, const CatalogVersion *version);
CatalogVersion *ddl_report_apply_removals(const DdlReport *report, const CatalogVersion *version);
