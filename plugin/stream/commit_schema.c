#include "compat.h"

#include "catalog/partition.h"
#include "utils/memutils.h"

#include "stream/commit_schema.h"
#include "tables/affected.h"
#include "tables/catalog.h"
#include "tables/dependencies.h"
#include "tables/history.h"
#include "tables/inheritance_changes.h"

typedef struct CommitState
{
	DecodingSession *session;
	AffectedRelations affected;
	List *tables;       /* the selected tables to rebuild and report */
	List *stale_tables; /* those of them with changes that were not sent */
	List *dropped_relations;
} CommitState;

static const LinePosition *
get_commit_position(DecodingSession *session)
{
	line_position_set_change(&session->position, PG_UINT64_MAX, PG_UINT32_MAX);
	return &session->position;
}

/* The name of a table that is not selected is never disclosed. */
static void
send_gone(DecodingSession *session, Oid oid, const char *reason)
{
	CacheEntry *entry = cache_find(session->cache, oid);
	RelationSchema unnamed = {.oid = oid};

	if (entry && entry->sent.gone)
		return;
	relation_schema_prepare(&unnamed);
	line_add_gone(output_begin_line(&session->output), entry && entry->table ? &entry->table->schema : &unnamed,
	              get_commit_position(session), reason);
	if (entry)
		entry->sent = (SentSchemaState){.gone = true};
}

static bool
was_schema_sent(const CacheEntry *entry)
{
	return entry && (entry->sent.schema_hash != 0 || entry->sent.commit_schema_hash != 0);
}

static const char *
get_gone_reason(const CacheEntry *entry, const FormData_pg_class *form)
{
	if (form->relpersistence != RELPERSISTENCE_PERMANENT)
		return "it is unlogged";
	return entry->target && form->relispartition ? "it is a partition of another selected table" : "it is not selected";
}

/* A partitioned table's only change of its own is a TRUNCATE, whose line also removes a detached partition's rows. */
static bool
was_changed_while_detached(const DecodingSession *session, const CacheEntry *entry)
{
	bool was_table_truncated = entry->target != entry && entry->target->activity.commit_lsn == session->commit_lsn;

	return history_was_reattached(entry->oid) && (was_table_truncated || history_has_column_changes(entry->oid));
}

/* The rows that a child received while it had no key are stored under a _key that no later change can refer to. */
static bool
may_have_keyless_rows(const DecodingSession *session, const CacheEntry *child, bool was_created)
{
	if (was_created)
		return child->activity.commit_lsn == session->commit_lsn && child->activity.was_keyless_child;
	return history_has_key_changes(child->oid);
}

static void
check_child_key(CommitState *state, const CacheEntry *entry, bool was_created)
{
	DecodingSession *session = state->session;
	const Route *route = entry->route;

	if (route == nullptr || !route->has_own_key || route->is_keyless_child || route->table->schema.key_count == 0 ||
	    !may_have_keyless_rows(session, entry, was_created))
		return;
	session_count_change(session, PG_UINT64_MAX);
	line_add_stale_leaf(output_begin_line(&session->output), &route->table->schema, session_get_position(session),
	                    entry->oid, "the key of a partition or a child changed");
}

/*
 * The consumer may know a table from an earlier connection, so the cache is not enough: the catalog history decides
 * whether a table could have been selected before this transaction.
 */
static void
inspect_table(CommitState *state, const FormData_pg_class *form)
{
	CacheEntry *entry = cache_get(state->session->cache, form->oid);
	RelationHistory history = history_read(form->oid);
	bool was_created = history_was_created(form->oid);

	session_send_names(state->session, entry, get_commit_position(state->session));

	/* A leaf with an unchanged pg_class row, as after ANALYZE, does not justify reading every other leaf again. */
	if (entry->target &&
	    (entry->table || form->relkind == RELKIND_PARTITIONED_TABLE || was_created || history.was_table ||
	     history.was_moved || (entry->target->table->can_have_leaf_keys && history_has_key_changes(form->oid))))
		state->tables = lappend_oid(state->tables, entry->target->oid);
	if (entry->target && !was_created &&
	    (history.was_unlogged || (history.was_moved && was_changed_while_detached(state->session, entry))))
		state->stale_tables = lappend_oid(state->stale_tables, entry->target->oid);
	check_child_key(state, entry, was_created);
	if (entry->table == nullptr &&
	    (was_schema_sent(entry) ||
	     (!was_created && (history.was_moved || oid_set_contains(state->affected.moved_relations, form->oid)))))
		send_gone(state->session, form->oid, get_gone_reason(entry, form));

	/* An unlogged partition has an empty ancestry, but makes its selected ancestor ineligible. */
	if (form->relispartition && form->relpersistence != RELPERSISTENCE_PERMANENT)
		for (List *ancestors = get_partition_ancestors(form->oid); ancestors; ancestors = list_delete_first(ancestors))
			if (cache_get(state->session->cache, linitial_oid(ancestors))->table)
				state->tables = lappend_oid(state->tables, linitial_oid(ancestors));
}

static void
inspect_relation(CommitState *state, Oid oid)
{
	FormData_pg_class form;

	if (!catalog_get_class(oid, &form))
	{
		if (was_schema_sent(cache_find(state->session->cache, oid)) || history_read(oid).was_table)
			send_gone(state->session, oid, "it was dropped");
		state->dropped_relations = lappend_oid(state->dropped_relations, oid);
	}
	else if ((form.relkind == RELKIND_RELATION || form.relkind == RELKIND_PARTITIONED_TABLE) &&
	         form.relpersistence != RELPERSISTENCE_TEMP)
		inspect_table(state, &form);
}

static bool
were_all_changes_sent_to(const DecodingSession *session, const CacheEntry *entry, Oid table)
{
	return entry == nullptr || entry->activity.commit_lsn != session->commit_lsn ||
	       (!entry->activity.is_mixed && entry->activity.table == table);
}

/* Each row was routed by the catalogs as of its change. Checks that routing against the catalogs as of the commit. */
static void
validate_routing(CommitState *state, Oid oid, Oid sent_to)
{
	CacheEntry *entry = cache_get(state->session->cache, oid);
	Oid table = entry->target ? entry->target->oid : InvalidOid;

	if (OidIsValid(sent_to) && sent_to != oid && sent_to != table)
	{
		session_count_change(state->session, PG_UINT64_MAX);
		session_retract_leaf(state->session, oid, sent_to);
	}
	if (OidIsValid(table) && oid_set_contains(state->affected.changed_type_users, oid))
		state->stale_tables = lappend_oid(state->stale_tables, table);

	/*
	 * The options decide which children a table has, so the consumer may know others from an earlier connection. And a
	 * key that comes from the leaves may have been read under a snapshot from before another leaf changed it.
	 */
	if (entry->route && entry->route->has_own_key && entry->target->sent.commit_schema_hash == 0)
		state->tables = lappend_oid(state->tables, table);
	if (!OidIsValid(table) || were_all_changes_sent_to(state->session, entry, table))
		return;
	state->tables = lappend_oid(state->tables, table);

	/* The consumer copies a newly attached partition anyway. */
	if (table == oid || !history_was_newly_attached(oid))
		state->stale_tables = lappend_oid(state->stale_tables, table);
}

/* table must come from cache_rebuild: a table that reused an earlier build has no list of leaves. */
static CommitTimeSchema
build_commit_schema(const SelectedTable *table)
{
	List *dependencies = read_schema_dependencies(table);
	CommitTimeSchema commit_schema = {
	    .leaves = palloc(sizeof(Oid) * list_length(table->leaves)),
	    .created_partitions = palloc(sizeof(Oid) * list_length(table->leaves)),
	    .dependencies = palloc(sizeof(char *) * list_length(dependencies)),
	};

	for (; commit_schema.leaf_count < list_length(table->leaves); commit_schema.leaf_count++)
		commit_schema.leaves[commit_schema.leaf_count] = list_nth_oid(table->leaves, commit_schema.leaf_count);
	for (; commit_schema.dependency_count < list_length(dependencies); commit_schema.dependency_count++)
		commit_schema.dependencies[commit_schema.dependency_count] =
		    list_nth(dependencies, commit_schema.dependency_count);
	return commit_schema;
}

static void
find_created_partitions(CommitState *state, Oid table, CommitTimeSchema *commit_schema)
{
	for (int i = 0; i < commit_schema->leaf_count; i++)
	{
		Oid leaf = commit_schema->leaves[i];

		if (oid_set_contains(state->affected.relations, leaf) && history_was_created(leaf) &&
		    !history_read(leaf).was_unlogged &&
		    were_all_changes_sent_to(state->session, cache_find(state->session->cache, leaf), table))
			commit_schema->created_partitions[commit_schema->created_partition_count++] = leaf;
	}
}

static void
send_commit_schema(CommitState *state, CacheEntry *entry)
{
	CommitTimeSchema commit_schema = build_commit_schema(entry->table);

	/* Hash before created_partitions is filled in: it describes this transaction, not the table. */
	uint64 hash = table_hash_schema(entry->table, &commit_schema);

	if (hash == entry->sent.commit_schema_hash)
		return;
	find_created_partitions(state, entry->oid, &commit_schema);
	line_add_schema(output_begin_line(&state->session->output), &entry->table->schema,
	                get_commit_position(state->session), &commit_schema);
	entry->sent.commit_schema_hash = hash;
	entry->sent.gone = false;

	/* Even if a later row has the schema that was last sent, it must be sent again after this different one. */
	if (entry->sent.schema_hash != entry->table->schema_hash)
		entry->sent.schema_hash = 0;
}

static void
send_table_state(CommitState *state, Oid oid)
{
	DecodingSession *session = state->session;
	CacheEntry *entry = cache_rebuild(session->cache, oid);

	session_send_names(session, entry, get_commit_position(session));
	if (entry->table == nullptr || entry->table->skip_reason)
	{
		send_gone(session, oid, entry->table ? entry->table->skip_reason : "it is not selected");
		return;
	}
	if (oid_set_contains(state->stale_tables, oid))
	{
		session_count_change(session, PG_UINT64_MAX);
		session_send_stale(
		    session, entry,
		    "it was changed while it was unlogged, detached or not selected, or along with a type that it uses",
		    nullptr);
	}
	send_commit_schema(state, entry);
}

/* Resets a memory context after each table, because one transaction can affect thousands. */
static void
send_table_states(CommitState *state)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "wal2bq commit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);

	for (int i = 0; i < list_length(state->tables); i++)
	{
		send_table_state(state, list_nth_oid(state->tables, i));
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
}

void
send_commit_time_schemas(DecodingSession *session, ReorderBufferTXN *txn)
{
	RelationCache *cache = session->cache;
	bool roles_changed = cache->roles_changed;
	CommitState state = {.session = session};

	if (txn->ninvalidations == 0 && !session->needs_commit_check && !roles_changed)
		return;
	cache->roles_changed = false;
	session->output.is_committing = true;
	state.affected =
	    find_affected_relations(&session->options, txn, roles_changed, session->changed_entries != nullptr);

	InheritanceChanges inheritance = find_inheritance_changes(&session->options, &state.affected);

	state.tables = inheritance.tables;
	state.stale_tables = inheritance.stale_tables;

	/* "gone" lines come first, because another table may have taken the name. */
	for (int i = 0; i < list_length(state.affected.relations); i++)
		inspect_relation(&state, list_nth_oid(state.affected.relations, i));
	for (CacheEntry *entry = session->changed_entries; entry; entry = entry->activity.next)
		validate_routing(&state, entry->oid, entry->activity.table);
	oid_set_sort(state.tables);
	oid_set_sort(state.stale_tables);
	send_table_states(&state);

	/* Last, because session->changed_entries links the entries that this frees. */
	session->changed_entries = nullptr;
	for (int i = 0; i < list_length(state.dropped_relations); i++)
		cache_remove(cache, list_nth_oid(state.dropped_relations, i));
}
