/*
 * Decides whether each column, identified by its table's OID and its attribute number, is sent, hashed or excluded.
 *
 * Rules match names, and DDL changes names. So the policy records the names that each table and column has had, and
 * applies the rules to all of them. Within a run a restriction only grows; it ends when the rule stops naming the
 * column. A partition or inheritance child acquires the names of its parents, a table those of the leaves whose rows it
 * holds, and a table that takes another's name those of that table.
 */
#pragma once

#include "model/column_rules.h"
#include "model/table_record.h"

typedef struct ColumnPolicy ColumnPolicy;

/* The stream, the catalog readers and the coordinator share one policy, so its owner lends it a mutex. Zero for none.
 */
typedef struct PolicyLock
{
	void (*acquire)(void *context);
	void (*release)(void *context);
	void *context;
} PolicyLock;

/* Borrows config. */
ColumnPolicy *column_policy_new(const Config *config, PolicyLock lock);
void column_policy_free(ColumnPolicy *policy); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ColumnPolicy, column_policy_free)

/* Whether any rule restricts a column or filters rows. If none does, there is nothing to observe or to save. */
bool column_policy_is_enabled(const ColumnPolicy *policy);

/* Whether a rule applies to the relation, under this name or an earlier one. */
bool column_policy_covers_relation(ColumnPolicy *policy, Oid oid, const char *schema, const char *name);

/* The same for one rule, and an observed relation. */
bool column_policy_applies_rule(ColumnPolicy *policy, Oid oid, const Rule *rule);

/* Records the names that relations had at lsn. relations is the member of that name in docs/format.md. */
void column_policy_observe(ColumnPolicy *policy, json_object *relations, Lsn lsn);

/* Call it after observing the entire catalog. From then on, a column that enters include_columns does so by DDL. */
void column_policy_finish_reconfiguration(ColumnPolicy *policy);

/* RESTRICTION_NONE for a column that has not been observed. */
Restriction column_policy_get_restriction(ColumnPolicy *policy, ColumnId column);

/* For a column whose table is gone, so that only its names are known. */
Restriction column_policy_get_restriction_by_name(ColumnPolicy *policy, const char *schema, const char *table,
                                                  const char *column);

/* Whether no column of the schema is less restricted than it must be. */
bool column_policy_permits_schema(ColumnPolicy *policy, const TableSchema *schema);

static inline bool
restriction_permits(Restriction restriction, bool is_hashed)
{
	return restriction == RESTRICTION_NONE || (restriction == RESTRICTION_HASH && is_hashed);
}

/* Whether a column of the relation has ever been observed under this name. */
bool column_policy_has_column_name(ColumnPolicy *policy, Oid oid, const char *name);

/* The same for one column. */
bool column_policy_is_name_of(ColumnPolicy *policy, ColumnId column, const char *name);

/*
 * Why an observed relation must not be replicated, or NULL; the caller frees it. A rule without wildcards that names a
 * column which the table has never had is probably misspelled, and would expose the intended one.
 */
char *column_policy_find_missing_column(ColumnPolicy *policy, json_object *relations, Oid oid);

/* The value of the plugin's column-overrides option, or NULL if it would be empty. The caller frees it. */
char *column_policy_format_overrides(ColumnPolicy *policy);

/*
 * The conjunction of the "where" of every rule that applies to the relation, under this name or an earlier one; NULL if
 * there is none. schema and name may be NULL for an observed relation. The caller frees it.
 */
char *column_policy_get_row_filter(ColumnPolicy *policy, Oid oid, const char *schema, const char *name);

/* From the OID of each observed relation that has a row filter to that filter. The caller frees it. */
GHashTable *column_policy_list_row_filters(ColumnPolicy *policy);

/* The revision counts the changes. Reading it takes no lock. */
unsigned column_policy_get_revision(const ColumnPolicy *policy);
bool column_policy_is_changed_since(ColumnPolicy *policy, Oid oid, unsigned revision);

/* The relations that have changed since *revision, which is then advanced. The caller frees the set. */
OidSet *column_policy_list_changes(ColumnPolicy *policy, unsigned *revision);

/* The JSON for the journal. The caller frees it. */
char *column_policy_save(ColumnPolicy *policy);

/*
 * Replaces the contents with json, which may be NULL, and with the names in records, an array of TableRecord. If the
 * source has been replaced by one with other OIDs, has_same_oids is false and only the tables' names identify them.
 */
void column_policy_load(ColumnPolicy *policy, const char *json, const GPtrArray *records, bool has_same_oids);
