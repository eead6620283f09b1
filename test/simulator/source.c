/*
 * Some histories are not generated, because the shipper is known to get them wrong:
 *
 * - With pgoutput, a table that leaves the selection and returns between two catalog polls. So with that decoder a
 * table never returns to a name, and a relation is attached or detached at most once. A column never returns to a name
 * with either.
 */
#include "source.h"

#include <inttypes.h>

#include "bigquery.h"
#include "coverage.h"

Source source;

const Relation *
catalog_find_oid(const Catalog *catalog, Oid oid)
{
	return oid - FIRST_OID < (Oid) catalog->relation_count ? &catalog->relations[oid - FIRST_OID] : nullptr;
}

const Relation *
catalog_find_name(const Catalog *catalog, int name)
{
	RELATION_EACH (relation, catalog)
		if (relation->name == name)
			return relation;
	return nullptr;
}

const Relation *
catalog_find_blocked(const Catalog *catalog, int name)
{
	RELATION_EACH (relation, catalog)
		if (relation->is_blocked && relation->blocked_name == name)
			return relation;
	return nullptr;
}

RowSet
catalog_get_rows(const Catalog *catalog, Oid table)
{
	RowSet rows = 0;

	RELATION_EACH (relation, catalog)
		if (relation_belongs_to(relation, table))
			rows |= relation->rows;
	return rows;
}

const Catalog *
source_get_catalog(Lsn lsn)
{
	int index = source.commit_count - 1;

	while (index > 0 && source.commits[index].lsn >= lsn)
		index--;
	return &source.commits[index].catalog;
}

RowSet
source_get_inserted_rows(Oid leaf)
{
	RowSet rows = 0;

	for (int i = 0; i < source.commit_count; i++)
		rows |= source.commits[i].catalog.relations[leaf - FIRST_OID].rows;
	return rows;
}

Lsn
source_advance_lsn()
{
	return source.lsn += RECORD_BYTES;
}

static void
set_name(Catalog *catalog, Relation *relation, int name)
{
	relation->name = name;
	relation->is_blocked = false;
	relation->used_names |= name != NAME_UNSELECTED ? 1U << name : 0;
	relation->version = ++catalog->last_version;
}

static bool
has_renamed_restricted_column(const Relation *relation)
{
	const Attribute *attributes = relation->layout.attributes;

	return attributes[ATTNUM_SECRET].rename_count > 0 || attributes[ATTNUM_EMAIL].rename_count > 0;
}

static bool
can_take_name(const Relation *relation, int name)
{
	return name == NAME_UNSELECTED || !simulation.needs_catalog_polling || (relation->used_names & 1U << name) == 0;
}

/* A selected name that is free, or NAME_UNSELECTED. */
static int
choose_name(const Catalog *catalog)
{
	for (int attempt = 0; attempt < 3; attempt++)
	{
		int name = random_get_integer(NAME_COUNT);

		if (catalog_find_name(catalog, name) == nullptr && catalog_find_blocked(catalog, name) == nullptr)
			return name;
	}
	return NAME_UNSELECTED;
}

static Relation *
create_relation(Catalog *catalog, int name, Oid parent)
{
	Relation *relation = &catalog->relations[catalog->relation_count];

	*relation = (Relation){FIRST_OID + catalog->relation_count++, .parent = parent, .layout = {ATTNUM_NOTE}};
	set_name(catalog, relation, name);
	return relation;
}

/* Returns NULL if no relation stores rows of the table. */
static Relation *
choose_leaf(Catalog *catalog, Oid table)
{
	Relation *chosen = nullptr;
	int count = 0;

	RELATION_EACH (relation, catalog)
		if (!relation->is_partitioned && relation_belongs_to(relation, table) && random_get_integer(++count) == 0)
			chosen = relation;
	return chosen;
}

/* Never returns a leaf or a dropped relation. May return NULL. */
static Relation *
choose_table(Catalog *catalog, bool must_be_partitioned)
{
	Relation *chosen = nullptr;
	int count = 0;

	RELATION_EACH (relation, catalog)
		if (!relation->is_dropped && relation->parent == 0 && (relation->is_partitioned || !must_be_partitioned) &&
		    random_get_integer(++count) == 0)
			chosen = relation;
	return chosen;
}

void
source_init()
{
	Catalog *catalog = &source.commits[0].catalog;

	source.commits[0] = (Commit){COMMIT_CREATE_TABLE};
	source.commit_count = 1;
	source.connection_count = 0;
	source.confirmed_lsn = source.lsn = 1000;
	for (int count = 1 + random_get_integer(3); count > 0; count--)
	{
		Relation *table = create_relation(catalog, choose_name(catalog), 0);

		table->is_partitioned = random_test_percent(35);
		for (int i = 0; table->is_partitioned && i < 2; i++)
			create_relation(catalog, NAME_UNSELECTED, table->oid);
	}
	RELATION_EACH (relation, catalog)
	{
		relation->rows = relation->is_partitioned ? 0 : (RowSet) 3 << (MAX_COMMITS + 2 * (relation->oid - FIRST_OID));
		TRACE("source: %u is %s, parent %u, rows %" PRIx64, relation->oid,
		      relation->name != NAME_UNSELECTED ? table_names[relation->name] : "unselected", relation->parent,
		      relation->rows);
	}
}

/* The journal's schema of the table, if that is under its present name and a rule covers the name; otherwise NULL. */
static const TableSchema *
find_restricted_schema(const Relation *table)
{
	const TableRecord *record = simulation.has_column_rules && table->name >= FIRST_RESTRICTED_NAME
	                                ? bigquery.journal.rows[table->name].record
	                                : nullptr;

	return record != nullptr && record->is_active && record->source_schema != nullptr &&
	               record->source_schema->oid == table->oid
	           ? record->source_schema
	           : nullptr;
}

/* A column counts as restricted once the journal or a row in the stream shows it under a rule. */
static void
update_restricted_masks(Commit *commit)
{
	Catalog *catalog = &commit->catalog;

	RELATION_EACH (relation, catalog)
	{
		const Relation *table = catalog_find_oid(catalog, relation->parent ?: relation->oid);
		const TableSchema *schema = find_restricted_schema(table);
		bool is_written = simulation.has_column_rules && table->name >= FIRST_RESTRICTED_NAME &&
		                  commit->kind <= COMMIT_DELETE && commit->leaf == relation->oid;

		if (!is_written &&
		    (schema == nullptr || (relation != table && !oid_set_contains(schema->leaves, relation->oid))))
			continue;
		for (int attnum = ATTNUM_SECRET; attnum <= ATTNUM_EMAIL; attnum++)
			if (table->layout.attributes[attnum].rename_count == 0)
				relation->restricted_mask |= 1U << attnum;
	}
}

static bool
change_rows(Commit *commit, Relation *table)
{
	Catalog *catalog = &commit->catalog;
	Relation *leaf = choose_leaf(catalog, table->oid);

	if (leaf == nullptr || (commit->kind == COMMIT_DELETE && leaf->rows == 0))
		return false;
	commit->leaf = leaf->oid;
	if (commit->kind == COMMIT_DELETE)
	{
		commit->removed = leaf->rows & -leaf->rows;
		commit->has_unchanged_toast = simulation.mode != MODE_UPSERT && random_test_percent(40);
		commit->key_change_count = commit->has_unchanged_toast ? random_get_integer(3) * 250 : 0;
	}
	else if (commit->kind == COMMIT_TRUNCATE || commit->kind == COMMIT_TRUNCATE_LEAF)
		commit->removed = commit->kind == COMMIT_TRUNCATE ? ALL_ROWS : source_get_inserted_rows(leaf->oid);
	else
		commit->added = (RowSet) 1 << source.commit_count;

	RELATION_EACH (relation, catalog)
		if (relation_belongs_to(relation, table->oid))
			relation->rows &= ~commit->removed;
	leaf->rows |= commit->added;

	if (commit->kind == COMMIT_REWRITE)
	{
		table->layout.attributes[ATTNUM_NOTE].is_integer ^= true;
		table->layout.attributes[ATTNUM_NOTE].rewrite_count++;
		table->layout.change_count++;
	}
	if (commit->kind != COMMIT_INSERT && commit->kind != COMMIT_DELETE && commit->kind != COMMIT_STALE)
	{
		table->storage = table->version = ++catalog->last_version;
		RELATION_EACH (relation, catalog)
			if (relation->parent == table->oid && (commit->kind != COMMIT_TRUNCATE_LEAF || relation == leaf))
				relation->storage = table->storage;
	}
	return true;
}

static bool
change_columns(Commit *commit, Relation *table)
{
	Layout *layout = &table->layout;
	Attribute *last = &layout->attributes[layout->natts];

	if (commit->kind == COMMIT_ADD_COLUMN || commit->kind == COMMIT_ADD_DEFAULT_COLUMN)
	{
		if (layout->natts == MAX_ATTNUM)
			return false;
		layout->attributes[++layout->natts].has_default = commit->kind == COMMIT_ADD_DEFAULT_COLUMN;
	}
	else if (commit->kind == COMMIT_RENAME_RESTRICTED_COLUMN)
	{
		if (table->is_partitioned)
			return false;
		layout->attributes[ATTNUM_SECRET + random_get_integer(2)].rename_count++;
	}
	else if (layout->natts == ATTNUM_NOTE || last->is_dropped)
		return false;
	else if (commit->kind == COMMIT_DROP_COLUMN)
		last->is_dropped = true;
	else
		last->rename_count++;
	layout->change_count++;
	table->version = ++commit->catalog.last_version;
	return true;
}

static bool
change_names(Commit *commit, Relation *table)
{
	Catalog *catalog = &commit->catalog;
	Relation *other = commit->kind == COMMIT_SWAP_TABLES ? choose_table(catalog, false) : nullptr;
	int name = other != nullptr                    ? other->name
	           : commit->kind == COMMIT_DROP_TABLE ? NAME_UNSELECTED
	                                               : choose_name(catalog);

	if ((name == table->name && !table->is_blocked) || !can_take_name(table, name) ||
	    (other != nullptr && !can_take_name(other, table->name)))
		return false;
	if (other != nullptr)
		set_name(catalog, other, table->name);
	set_name(catalog, table, name);
	table->is_dropped = commit->kind == COMMIT_DROP_TABLE;
	return true;
}

/* With pgoutput a poll takes a blocked table out of the publication, and its new entry there changes its schema. */
static bool
toggle_block(Catalog *catalog, Relation *table)
{
	int name = table->is_blocked ? table->blocked_name : table->name;
	const JournalRow *row = name != NAME_UNSELECTED ? &bigquery.journal.rows[name] : nullptr;
	bool was_blocked = table->is_blocked;

	if (row == nullptr || (was_blocked && simulation.needs_catalog_polling && row->status != STATUS_BLOCKED))
		return false;
	set_name(catalog, table, was_blocked ? name : NAME_UNSELECTED);
	table->is_blocked = !was_blocked;
	table->blocked_name = name;
	if (was_blocked && simulation.needs_catalog_polling)
		table->membership = table->version;
	return true;
}

static bool
change_leaves(Commit *commit, Relation *table)
{
	Catalog *catalog = &commit->catalog;
	Relation *leaf = commit->kind == COMMIT_DETACH_LEAF        ? choose_leaf(catalog, table->oid)
	                 : commit->kind == COMMIT_ATTACH_LEAF      ? choose_table(catalog, false)
	                 : catalog->relation_count < MAX_RELATIONS ? create_relation(catalog, NAME_UNSELECTED, 0)
	                                                           : nullptr;

	if (leaf == nullptr || leaf->is_partitioned || (simulation.needs_catalog_polling && leaf->has_changed_parent))
		return false;

	/* A partition has the column names of its parent. */
	if (has_renamed_restricted_column(leaf))
		return false;

	leaf->has_changed_parent = true;
	leaf->parent = commit->kind == COMMIT_DETACH_LEAF ? 0 : table->oid;
	set_name(catalog, leaf, leaf->parent == 0 ? choose_name(catalog) : NAME_UNSELECTED);
	commit->leaf = leaf->oid;
	table->storage = table->version = ++catalog->last_version;
	return true;
}

static bool
apply_commit(Commit *commit)
{
	Catalog *catalog = &commit->catalog;
	CommitKind kind = commit->kind;
	Relation *table = nullptr;

	if (kind != COMMIT_CREATE_TABLE)
		table = choose_table(catalog, kind == COMMIT_TRUNCATE_LEAF || kind >= COMMIT_CREATE_LEAF);
	else if (catalog->relation_count < MAX_RELATIONS)
		table = create_relation(catalog, choose_name(catalog), 0);
	if (table == nullptr)
		return false;
	commit->table = table->oid;

	if (kind <= COMMIT_REWRITE)
		return change_rows(commit, table);
	if (kind <= COMMIT_RENAME_RESTRICTED_COLUMN)
		return change_columns(commit, table);
	if (kind == COMMIT_VACUUM_FULL)
		table->storage = table->version = ++catalog->last_version;
	if (kind <= COMMIT_CREATE_TABLE)
		return true;
	if (kind == COMMIT_TOGGLE_BLOCK)
		return toggle_block(catalog, table);
	return kind <= COMMIT_SWAP_TABLES ? change_names(commit, table) : change_leaves(commit, table);
}

void
source_try_commit(CommitKind kind)
{
	if (source.commit_count == MAX_COMMITS)
		return;

	Commit *commit = &source.commits[source.commit_count];

	*commit = (Commit){kind, .catalog = commit[-1].catalog};
	update_restricted_masks(commit);
	if (!apply_commit(commit))
		return;

	/* A commit may start exactly at a watermark or a snapshot. */
	commit->lsn = random_test_percent(50) ? source.lsn : source_advance_lsn();
	source_advance_lsn();
	source.commit_count++;

	coverage_add(COVERAGE_COMMIT, kind);
	TRACE("source: %s at %" PRIu64 ", table %u, leaf %u, +%" PRIx64 " -%" PRIx64,
	      coverage_get_name(COVERAGE_COMMIT, kind), commit->lsn, commit->table, commit->leaf, commit->added,
	      commit->removed);
	RELATION_EACH (relation, &commit->catalog)
		if (relation->version > commit[-1].catalog.last_version)
			TRACE("source:   %u is %s", relation->oid,
			      relation->name != NAME_UNSELECTED ? table_names[relation->name] : "unselected");
}
