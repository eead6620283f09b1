#include "postgres/pgoutput_decoder.h"

#include "common/clock.h"
#include "format/line.h"
#include "postgres/catalog_names.h"
#include "postgres/catalog_reader.h"
#include "postgres/catalog_tracker.h"
#include "postgres/column_hasher.h"
#include "postgres/commit_visibility.h"
#include "postgres/ddl_messages.h"
#include "postgres/filter_queue.h"
#include "postgres/leaf_reports.h"
#include "postgres/pgoutput_message.h"
#include "postgres/row_schema.h"

static const char malformed_message[] = "could not read the stream: pgoutput sent a malformed message";

typedef enum RelationStatus
{
	RELATION_UNRESOLVED, /* to be looked up in the catalog at its next change */
	RELATION_REPLICATED,
	RELATION_OUTDATED, /* its rows cannot be described, for stale_reason */
	RELATION_GONE
} RelationStatus;

/* The state of one relation of the stream. */
typedef struct RelationEntry
{
	Oid oid;
	MessageLayout layout; /* from its last Relation message; if there was none it is empty, and matches no table */
	Buffer names;         /* from that message, until the column policy has observed them */
	Lsn commit_lsn;       /* of the transaction that contained that message, or a later one */
	uint32_t xid;
	bool is_visible; /* that transaction is, to every new snapshot */
	RelationStatus status;
	const char *stale_reason;
	CatalogVersion *earlier; /* the lower bound of the last attempt to match layout; may be NULL */
	Oid matched_table;       /* of that attempt */
	Catalog *catalog;
	const SelectedTable *table;
	const Relation *relation;              /* the table's, or one of its leaves */
	const GPtrArray *published_attributes; /* of relation */
	const Relation *leaf_without_key;      /* as in SelectedTable, among the leaves that are sent under this OID */
	RowSchema rows;
	LeafReports leaves;   /* only if relation is partitioned */
	Lsn stale_commit_lsn; /* a transaction gets at most one stale line */
} RelationEntry;

struct PgoutputDecoder
{
	Source *source;
	Buffer *out;
	GHashTable *entries; /* from OID to RelationEntry */
	GArray *entry_oids;  /* its keys, in order of arrival */
	unsigned catalog_change_count;
	unsigned policy_revision;
	RelationEntry *last_announced; /* by a Relation message */
	Oid announced_oid;             /* the same, until the next change */

	/* Every table, read once for an entire backlog. */
	Catalog *catalog;
	VisibleCommits catalog_commits; /* those that it reflects */
	uint64_t catalog_generation;    /* of the catalog tracker */
	OidSet *changed_oids;           /* the relations for which it is outdated, up to that generation */
	double full_read_seconds;
	double single_read_seconds; /* spent on single tables since; above full_read_seconds, all are read again */

	DdlMessages *ddl_messages; /* NULL without the event triggers */
	PgoutputMessage message;
	Lsn commit_lsn;
	uint32_t xid;
	Lsn change_lsn;
	int64_t message_count;
	uint32_t ordinal;
	LinePosition position;
	RowWriter writer;
	FilterQueue *filter_queue;
	Buffer cells;
	Transcoder *transcoder;
	Buffer converted_old;
	Buffer converted_new;
};

static void
invalidate_entry(RelationEntry *entry)
{
	g_clear_pointer(&entry->catalog, catalog_unref);
	entry->table = nullptr;
	entry->status = RELATION_UNRESOLVED;
}

/* Entries must not keep older catalogs alive. */
static void
invalidate_catalog(PgoutputDecoder *decoder)
{
	GHashTableIter iterator;

	g_clear_pointer(&decoder->catalog, catalog_unref);
	g_hash_table_iter_init(&iterator, decoder->entries);
	for (void *entry; g_hash_table_iter_next(&iterator, nullptr, &entry);)
		invalidate_entry(entry);
}

static void
free_entry(RelationEntry *entry)
{
	message_layout_clear(&entry->layout);
	buffer_free(&entry->names);
	catalog_version_unref(entry->earlier);
	row_schema_clear(&entry->rows);
	leaf_reports_clear(&entry->leaves);
	g_free(entry);
}

PgoutputDecoder *
pgoutput_decoder_new(Source *source, Transcoder *transcoder, Buffer *out)
{
	PgoutputDecoder *decoder = g_new(PgoutputDecoder, 1);

	*decoder = (PgoutputDecoder){.source = source, .out = out, .transcoder = transcoder};
	decoder->entries = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) free_entry);
	decoder->entry_oids = g_array_new(false, false, sizeof(Oid));
	decoder->changed_oids = oid_set_new();
	decoder->catalog_change_count = source->catalog_change_count;
	decoder->writer = (RowWriter){.sha256 = sha256_compute};
	decoder->filter_queue = filter_queue_new(source, out, &decoder->writer);
	return decoder;
}

void
pgoutput_decoder_free(PgoutputDecoder *decoder)
{
	invalidate_catalog(decoder);
	visible_commits_clear(&decoder->catalog_commits);
	g_hash_table_unref(decoder->entries);
	g_array_unref(decoder->entry_oids);
	ddl_messages_free(decoder->ddl_messages);
	g_array_unref(decoder->changed_oids);
	pgoutput_message_clear(&decoder->message);
	filter_queue_free(decoder->filter_queue);
	row_writer_free(&decoder->writer);
	buffer_free(&decoder->cells);
	transcoder_free(decoder->transcoder);
	buffer_free(&decoder->converted_old);
	buffer_free(&decoder->converted_new);
	g_free(decoder);
}

static RelationEntry *
get_entry(PgoutputDecoder *decoder, Oid oid)
{
	RelationEntry *entry = g_hash_table_lookup(decoder->entries, GUINT_TO_POINTER(oid));

	if (entry != nullptr)
		return entry;
	entry = g_new0(RelationEntry, 1);
	entry->oid = oid;
	entry->is_visible = true;
	entry->layout.may_assume_natts = decoder->ddl_messages != nullptr;
	message_layout_parse(&entry->layout);
	g_array_append_val(decoder->entry_oids, oid);
	g_hash_table_insert(decoder->entries, GUINT_TO_POINTER(oid), entry);
	return entry;
}

static bool
copy_names(const PgoutputDecoder *decoder, Buffer *target, const Buffer *names, Error *error)
{
	target->len = 0;
	if (decoder->transcoder != nullptr)
		return transcoder_convert(decoder->transcoder, target, names->data, names->len, error);
	buffer_add(target, names->data, names->len);
	return true;
}

/* The entry's next catalog will reflect the present transaction. */
static void
require_newer_catalog(const PgoutputDecoder *decoder, RelationEntry *entry)
{
	invalidate_entry(entry);
	entry->commit_lsn = decoder->commit_lsn;
	entry->xid = decoder->xid;
	entry->is_visible = false;
}

static bool
handle_relation(PgoutputDecoder *decoder, Error *error)
{
	RelationEntry *entry = get_entry(decoder, decoder->message.relation);

	require_newer_catalog(decoder, entry);
	decoder->last_announced = entry;
	decoder->announced_oid = entry->oid;
	if (!copy_names(decoder, &entry->layout.text, &decoder->message.layout, error))
		return false;
	message_layout_parse(&entry->layout);
	return !column_policy_is_enabled(decoder->source->column_policy) ||
	       copy_names(decoder, &entry->names, &decoder->message.names, error);
}

/*
 * A catalog change such as a GRANT can make a table replicable without a new Relation message. So can a role's
 * attribute that changed back before the tracker saw it, so the skipped tables are always read again.
 */
static void
apply_catalog_changes(PgoutputDecoder *decoder)
{
	g_autoptr(OidSet) changes = catalog_tracker_list_changes(decoder->source, &decoder->catalog_generation);
	GHashTableIter iterator;

	if (changes == nullptr)
	{
		invalidate_catalog(decoder);
		return;
	}
	OID_SET_EACH (oid, changes)
		oid_set_add(decoder->changed_oids, oid);
	g_hash_table_iter_init(&iterator, decoder->entries);
	for (RelationEntry *entry; g_hash_table_iter_next(&iterator, nullptr, (void **) &entry);)
		if (oid_set_contains(changes, entry->oid) ||
		    (entry->table != nullptr && entry->table->skip_reason != SKIP_NONE))
		{
			oid_set_add(decoder->changed_oids, entry->oid);
			invalidate_entry(entry);
		}
}

static void
handle_begin(PgoutputDecoder *decoder)
{
	unsigned change_count = decoder->source->catalog_change_count;

	decoder->commit_lsn = decoder->message.commit_lsn;
	decoder->xid = decoder->message.xid;
	decoder->change_lsn = 0;
	if (!visible_commits_contain(&decoder->catalog_commits, decoder->commit_lsn, decoder->xid))
		visible_commits_add_decoded(decoder->source, decoder->xid);
	if (decoder->ddl_messages != nullptr)
		ddl_messages_begin_transaction(decoder->ddl_messages, decoder->commit_lsn, decoder->xid);
	line_position_begin_transaction(&decoder->position, decoder->commit_lsn, decoder->message.commit_time);
	if (change_count != decoder->catalog_change_count)
		apply_catalog_changes(decoder);
	decoder->catalog_change_count = change_count;
}

static bool
read_full_catalog(PgoutputDecoder *decoder, Error *error)
{
	double start_time = clock_get_monotonic();
	g_autoptr(OidSet) included_changes = catalog_tracker_list_changes(decoder->source, &decoder->catalog_generation);

	invalidate_catalog(decoder);
	g_array_set_size(decoder->changed_oids, 0);
	if (!visible_commits_read(decoder->source, &decoder->catalog_commits, error))
		return false;
	decoder->catalog = catalog_read_current(decoder->source, 0, error);
	decoder->full_read_seconds = clock_get_monotonic() - start_time;
	decoder->single_read_seconds = 0;
	return decoder->catalog != nullptr;
}

static bool
shares_table_schema(const Catalog *catalog, Oid oid)
{
	const Relation *relation = catalog_find_relation(catalog, oid);

	return relation != nullptr && (relation->child != nullptr || relation->partitioned_table != nullptr ||
	                               (relation->table != nullptr && relation->table->children->len > 0));
}

/*
 * Returns a reference to a catalog that is at least as new as the entry's Relation message. The entries of a
 * table's leaves share one schema line, so they must all use decoder->catalog, which invalidates them when it is
 * replaced.
 */
static Catalog *
get_catalog(PgoutputDecoder *decoder, RelationEntry *entry, Error *error)
{
	bool is_refresh_due =
	    (entry->commit_lsn >= decoder->catalog_commits.lsn || oid_set_contains(decoder->changed_oids, entry->oid)) &&
	    decoder->single_read_seconds > decoder->full_read_seconds;

	if ((decoder->catalog == nullptr || is_refresh_due) && !read_full_catalog(decoder, error))
		return nullptr;
	if (visible_commits_contain(&decoder->catalog_commits, entry->commit_lsn, entry->xid) &&
	    !oid_set_contains(decoder->changed_oids, entry->oid))
		return g_rc_box_acquire(decoder->catalog);
	if (!entry->is_visible && !visible_commits_wait(decoder->source, entry->commit_lsn, entry->xid, error))
		return nullptr;
	entry->is_visible = true;

	double start_time = clock_get_monotonic();
	g_autoptr(Catalog) catalog = catalog_read_current(decoder->source, entry->oid, error);

	decoder->single_read_seconds += clock_get_monotonic() - start_time;
	if (catalog == nullptr ||
	    (!shares_table_schema(catalog, entry->oid) && !shares_table_schema(decoder->catalog, entry->oid)))
		return g_steal_pointer(&catalog);
	return read_full_catalog(decoder, error) ? g_rc_box_acquire(decoder->catalog) : nullptr;
}

static Catalog *
get_catalog_for_ddl_message(void *context, Oid oid, Error *error)
{
	PgoutputDecoder *decoder = context;

	return get_catalog(decoder, &(RelationEntry){.oid = oid, .commit_lsn = decoder->commit_lsn, .xid = decoder->xid},
	                   error);
}

void
pgoutput_decoder_enable_ddl_messages(PgoutputDecoder *decoder)
{
	decoder->ddl_messages = ddl_messages_new(decoder->source, decoder->out, get_catalog_for_ddl_message, decoder);
}

/* Returns a reference to the table's last version from before the present change, or NULL. */
static CatalogVersion *
find_earlier_version(const PgoutputDecoder *decoder, Oid oid)
{
	return decoder->ddl_messages != nullptr
	           ? ddl_messages_find_version(decoder->ddl_messages, oid)
	           : version_history_find(decoder->source->version_history, oid, decoder->commit_lsn);
}

/* Before the first change that is published under an ancestor, pgoutput describes the ancestor and then the leaf. */
static bool
observe_names(PgoutputDecoder *decoder, RelationEntry *entry, Error *error)
{
	ColumnPolicy *policy = decoder->source->column_policy;
	RelationEntry *leaf_entry = decoder->message.type != 'T' ? decoder->last_announced : entry;

	/* A leaf's layout has the attribute numbers of its table, which can differ from its own. */
	PublishedRelation table = {entry->oid, &entry->names, catalog_find_relation(entry->catalog, entry->oid),
	                           entry->matched_table == entry->oid ? entry->layout.attnums : nullptr};
	PublishedRelation leaf = {leaf_entry->oid, &leaf_entry->names,
	                          catalog_find_relation(entry->catalog, leaf_entry->oid)};
	bool has_leaf = leaf_entry != entry && leaf_entry->names.len > 0;
	g_autoptr(Catalog) leaf_catalog = nullptr;

	if (published_relation_is_covered_by_policy(policy, &table) ||
	    (has_leaf && published_relation_is_covered_by_policy(policy, &leaf)))
	{
		if (has_leaf && leaf.current == nullptr)
		{
			if ((leaf_catalog = catalog_read_current(decoder->source, leaf.oid, error)) == nullptr)
				return false;
			leaf.current = catalog_find_relation(leaf_catalog, leaf.oid);
		}
		published_relation_observe_names(policy, &table, has_leaf ? &leaf : nullptr, decoder->commit_lsn);
	}
	entry->names.len = leaf_entry->names.len = 0;
	return true;
}

static bool
is_policy_outdated(const PgoutputDecoder *decoder, const RelationEntry *entry)
{
	Oid oid = entry->table != nullptr ? entry->table->relation->oid : entry->oid;

	return column_policy_is_changed_since(decoder->source->column_policy, oid, entry->catalog->policy_revision);
}

static void
apply_policy_changes(PgoutputDecoder *decoder)
{
	unsigned revision = column_policy_get_revision(decoder->source->column_policy);
	GHashTableIter iterator;

	if (revision == decoder->policy_revision)
		return;
	decoder->policy_revision = revision;
	g_hash_table_iter_init(&iterator, decoder->entries);
	for (void *entry; g_hash_table_iter_next(&iterator, nullptr, &entry);)
		if (((RelationEntry *) entry)->catalog != nullptr && is_policy_outdated(decoder, entry))
			invalidate_entry(entry);
}

/* hint_relation, which may be NULL, is the one for which REPLICA IDENTITY FULL would prevent this. */
static void
add_stale_line(PgoutputDecoder *decoder, RelationEntry *entry, const char *reason, const Relation *hint_relation)
{
	if (entry->stale_commit_lsn == decoder->commit_lsn)
		return;

	g_autofree char *hint = hint_relation != nullptr ? relation_get_identity_hint(hint_relation) : nullptr;

	entry->stale_commit_lsn = decoder->commit_lsn;
	line_add_stale(decoder->out, &entry->table->schema, &decoder->position, reason, hint);
}

static void
add_unnamed_gone_line(PgoutputDecoder *decoder, Oid oid)
{
	RelationSchema unnamed = {.oid = oid};

	relation_schema_prepare(&unnamed);
	line_add_gone(decoder->out, &unnamed, &decoder->position, "it was dropped, or is no longer selected");
	buffer_free(&unnamed.prepared);
}

static void
bind_table(RelationEntry *entry)
{
	const Relation *relation = entry->relation = catalog_find_relation(entry->catalog, entry->oid);

	entry->table = relation != nullptr ? relation_get_table(relation->partitioned_table ?: relation) : nullptr;
	if (entry->table == nullptr)
		return;
	entry->published_attributes =
	    relation->child ? relation->child->published_attributes : entry->table->published_attributes;
	entry->leaf_without_key = relation->kind == 'p' ? entry->table->leaf_without_key
	                          : relation->logs_key  ? nullptr
	                                                : relation;
}

/* 0 for the table's own rows, and for those that are sent via the root of their partitions. */
static Oid
get_leaf(const RelationEntry *entry)
{
	return entry->relation != entry->table->relation ? entry->oid : 0;
}

static bool
is_inheritance_parent(const SelectedTable *table)
{
	return !table->schema.partitioned && table->children->len > 0;
}

/* The relations of an inheritance tree share one schema, so each must have the present columns. */
static const char *
match_inheritance_layout(const RelationEntry *entry)
{
	bool is_current = message_layout_equals(&entry->layout, entry->relation, entry->published_attributes) &&
	                  (entry->earlier == nullptr || entry->earlier->natts == entry->table->schema.natts);

	return is_current ? nullptr
	                  : "its columns, its children or its replica identity changed after these rows were written";
}

/* Sets stale_reason. A match holds until the next Relation message, whatever the catalog shows by then. */
static void
match_layout(PgoutputDecoder *decoder, RelationEntry *entry)
{
	const SelectedTable *table = entry->table;

	entry->stale_reason = nullptr;
	if (table == nullptr)
		return;

	/* A leaf can move to another table, which numbers its columns differently. */
	if (entry->matched_table != table->schema.oid)
	{
		g_clear_pointer(&entry->layout.attnums, g_free);
		entry->layout.natts = 0;
	}
	entry->matched_table = table->schema.oid;
	catalog_version_unref(entry->earlier);
	entry->earlier = find_earlier_version(decoder, table->schema.oid);
	if (is_inheritance_parent(table))
		entry->stale_reason = match_inheritance_layout(entry);
	else if (entry->layout.attnums == nullptr && get_leaf(entry) != 0)
		entry->stale_reason =
		    message_layout_match_partition(&entry->layout, entry->catalog, table, entry->relation, entry->earlier);
	else if (entry->layout.attnums == nullptr)
		entry->stale_reason = message_layout_match(&entry->layout, entry->catalog, table, entry->earlier);
	if (entry->stale_reason == nullptr && entry->layout.is_natts_assumed)
		ddl_messages_add_assumption(decoder->ddl_messages, table->schema.oid, entry->layout.natts, &decoder->position);

	/* The layout outlasts the proof of the assumption, after which the line would be a gap. */
	entry->layout.is_natts_assumed = false;
}

/* Sets status, and appends the schema line if the rows can be described. */
static bool
describe_rows(PgoutputDecoder *decoder, RelationEntry *entry, Error *error)
{
	bool has_children = is_inheritance_parent(entry->table);

	if (entry->stale_reason == nullptr && has_children)
		row_schema_build_current(&entry->rows, entry->catalog, entry->table, entry->published_attributes);
	else if (entry->stale_reason == nullptr &&
	         !row_schema_build(&entry->rows, entry->catalog, entry->table, &entry->layout, &entry->stale_reason, error))
		return false;
	if (entry->stale_reason == nullptr && entry->table->rule_filter != nullptr)
		entry->stale_reason =
		    row_schema_bind_filter(&entry->rows, entry->table->rule_filter, &entry->layout, has_children);
	entry->status = entry->stale_reason == nullptr ? RELATION_REPLICATED : RELATION_OUTDATED;
	if (entry->status != RELATION_REPLICATED)
	{
		/* The leaf may have been a table of its own, which then misses these rows. */
		if (get_leaf(entry) != 0)
			add_unnamed_gone_line(decoder, entry->oid);
		return true;
	}
	if (entry->relation->kind == 'p')
		leaf_reports_set_layout(&entry->leaves, &entry->layout, entry->table);
	else if (!has_children)
		entry->leaf_without_key =
		    entry->rows.logs_key && !relation_is_keyless_child(entry->relation) ? nullptr : entry->relation;
	entry->rows.schema.row_leaf = get_leaf(entry);
	row_schema_add_line(&entry->rows, decoder->out, &decoder->position);
	return true;
}

/* Each such child is copied once a poll has published it, and meanwhile the others' rows are still valid. */
static bool
has_only_unpublished_children(const SelectedTable *table)
{
	return table->is_pending_publication && table->children->len > 0;
}

static bool
resolve_entry(PgoutputDecoder *decoder, RelationEntry *entry, Error *error)
{
	if ((entry->catalog = get_catalog(decoder, entry, error)) == nullptr)
		return false;
	bind_table(entry);
	match_layout(decoder, entry);
	if (entry->names.len > 0 && !observe_names(decoder, entry, error))
		return false;
	if (is_policy_outdated(decoder, entry))
	{
		if (!read_full_catalog(decoder, error))
			return false;
		entry->catalog = g_rc_box_acquire(decoder->catalog);
		bind_table(entry);
		match_layout(decoder, entry);
	}
	entry->status = RELATION_GONE;
	if (entry->table == nullptr)
		add_unnamed_gone_line(decoder, entry->oid);
	else if (entry->table->skip_reason != SKIP_NONE && !has_only_unpublished_children(entry->table))
	{
		if (get_leaf(entry) != 0)
			add_unnamed_gone_line(decoder, entry->oid);
		decoder->source->has_skipped_changes = true;
		line_add_gone(decoder->out, &entry->table->schema, &decoder->position, entry->table->skip_message);
	}
	else
		return describe_rows(decoder, entry, error);
	return true;
}

/* A later transaction has a tighter lower bound, which can resolve a layout with no new Relation message. */
static void
retry_outdated_entry(PgoutputDecoder *decoder, RelationEntry *entry)
{
	if (entry->stale_commit_lsn == decoder->commit_lsn)
		return;

	g_autoptr(CatalogVersion) earlier = find_earlier_version(decoder, entry->table->schema.oid);

	if (earlier != entry->earlier)
		invalidate_entry(entry);
}

/* Advances the position and appends any control line that must precede the change. Returns NULL on error. */
static RelationEntry *
begin_change(PgoutputDecoder *decoder, Lsn lsn, Oid oid, Error *error)
{
	RelationEntry *entry = get_entry(decoder, oid);

	decoder->ordinal = lsn == decoder->change_lsn ? decoder->ordinal + 1 : 0;
	decoder->change_lsn = lsn;
	line_position_set_change(&decoder->position, lsn, decoder->ordinal);
	apply_policy_changes(decoder);
	if (entry->status == RELATION_OUTDATED)
		retry_outdated_entry(decoder, entry);
	if (entry->status == RELATION_UNRESOLVED && !resolve_entry(decoder, entry, error))
		return nullptr;
	if (entry->status == RELATION_OUTDATED)
		add_stale_line(decoder, entry, entry->stale_reason, nullptr);
	return entry;
}

/* Returns the cells of the selected columns, in storage unless all are selected. */
static Cell *
project_tuple(const RelationEntry *entry, const Tuple *tuple, Cell *storage)
{
	if (!entry->rows.needs_projection)
		return tuple->cells;
	for (int i = 0; i < entry->rows.schema.column_count; i++)
		storage[i] = tuple->cells[entry->rows.tuple_indexes[i]];
	return storage;
}

/* The catalog describes only the current partitions; a missing key value shows that an earlier one logged no key. */
static bool
identifies_old_row(const RelationEntry *entry, const Cell *old)
{
	const RelationSchema *schema = &entry->rows.schema;

	if (entry->leaf_without_key != nullptr || old == nullptr)
		return entry->leaf_without_key == nullptr && schema->key_count > 0;
	for (int i = 0; i < schema->column_count; i++)
		if (schema->columns[i].key && old[i].state != CELL_TEXT)
			return false;
	return true;
}

/* An UPDATE that moves a row into a row filter arrives as an insert, without its unchanged TOAST values. */
static bool
has_unchanged_cell(const Cell *cells, int count)
{
	for (int i = 0; i < count; i++)
		if (cells[i].state == CELL_UNCHANGED)
			return true;
	return false;
}

/* Sets *leaf for a row that was sent via the root. Returns false if the row must be omitted. */
static bool
route_row(PgoutputDecoder *decoder, RelationEntry *entry, Oid *leaf)
{
	const PgoutputMessage *message = &decoder->message;
	const PartitionRouter *router = entry->table->router;
	const int *indexes = entry->leaves.cell_indexes;

	if (decoder->announced_oid != 0 && decoder->announced_oid != entry->oid)
		leaf_reports_add_line(&entry->rows, decoder->announced_oid, router == nullptr, decoder->out,
		                      &decoder->position);
	if (router == nullptr)
		return true;

	/* An UPDATE that changes the partition arrives as a delete and an insert. */
	if (!(message->type != 'D' && partition_router_find_leaf(router, message->new.cells, indexes, leaf)) &&
	    !(message->has_old && partition_router_find_leaf(router, message->old.cells, indexes, leaf)))
	{
		add_stale_line(decoder, entry, "a change did not log its partition key", nullptr);
		return false;
	}

	/* With no such partition now, the row's has been dropped or detached. */
	if (*leaf != 0 && leaf_reports_add(&entry->leaves, entry->catalog, *leaf) && *leaf != decoder->announced_oid)
		leaf_reports_add_line(&entry->rows, *leaf, false, decoder->out, &decoder->position);
	return *leaf != 0;
}

/* Whether the last Relation message of the leaf has each of the filter's columns in its replica identity. */
static bool
logs_filter_columns(const PgoutputDecoder *decoder, const RelationEntry *entry, Oid leaf)
{
	const RelationEntry *leaf_entry = g_hash_table_lookup(decoder->entries, GUINT_TO_POINTER(leaf));

	return leaf_entry != nullptr && row_schema_is_filter_in_identity(&entry->rows, &entry->layout, &leaf_entry->layout);
}

/* The relation that may have written the row without the old values that the filter needs; NULL if there is none. */
static const Relation *
find_leaf_without_filter_columns(const PgoutputDecoder *decoder, const RelationEntry *entry, Oid leaf)
{
	if (entry->relation->kind != 'p')
		return logs_filter_columns(decoder, entry, entry->oid) ? nullptr : entry->relation;
	if (leaf != 0)
		return logs_filter_columns(decoder, entry, leaf) ? nullptr
		                                                 : catalog_find_relation(entry->catalog, leaf) ?: entry->relation;

	/* The row's leaf is unknown, but it has had a Relation message. */
	ARRAY_EACH (const Relation, partition, entry->table->leaves)
		if (g_hash_table_contains(decoder->entries, GUINT_TO_POINTER(partition->oid)) &&
		    !logs_filter_columns(decoder, entry, partition->oid))
			return partition;
	return nullptr;
}

static void
add_filtered_row(PgoutputDecoder *decoder, RelationEntry *entry, Row row)
{
	const PgoutputMessage *message = &decoder->message;
	const Relation *leaf = row.op != ROW_INSERT ? find_leaf_without_filter_columns(decoder, entry, row.leaf) : nullptr;
	FilteredChange change = {.filter = entry->table->rule_filter,
	                         .tuple_indexes = entry->rows.filter_indexes,
	                         .old_tuple = message->has_old ? message->old.cells : nullptr,
	                         .new_tuple = row.op != ROW_DELETE ? message->new.cells : nullptr,
	                         .row = row,
	                         .schema = &entry->rows.schema,
	                         .position = &decoder->position,
	                         .relation = entry->relation};

	if (leaf != nullptr || !filter_queue_add(decoder->filter_queue, &change))
		add_stale_line(decoder, entry, "a change did not log a value that its row filter needs",
		               leaf ?: entry->relation);
}

static void
add_row_line(PgoutputDecoder *decoder, RelationEntry *entry)
{
	const PgoutputMessage *message = &decoder->message;
	const RelationSchema *schema = &entry->rows.schema;
	int count = schema->column_count;
	Cell *storage = (Cell *) buffer_reserve(&decoder->cells, 2 * sizeof(Cell) * count);
	Cell *old = message->has_old ? project_tuple(entry, &message->old, storage + count) : nullptr;
	Row row = {.op = ROW_DELETE, .cells = old};

	if (message->type != 'D')
		row = (Row){.op = message->type == 'I' ? ROW_INSERT : ROW_UPDATE,
		            .cells = project_tuple(entry, &message->new, storage),
		            .old = old};
	row.leaf = get_leaf(entry);
	row.is_keyless_child = relation_is_keyless_child(entry->relation);
	if (row.op != ROW_INSERT && !identifies_old_row(entry, old))
		add_stale_line(decoder, entry, "an UPDATE or DELETE did not log which row it changed", entry->leaf_without_key);
	else if (entry->relation->kind == 'p' && !route_row(decoder, entry, &row.leaf))
		return;
	else if (entry->table->rule_filter != nullptr)
		add_filtered_row(decoder, entry, row);
	else if ((row.op == ROW_INSERT && has_unchanged_cell(row.cells, count)) ||
	         line_add_row(decoder->out, &decoder->writer, schema, &decoder->position, &row) == ROW_INCOMPLETE)
		add_stale_line(decoder, entry, "an UPDATE did not log a long value that the replica needs", entry->relation);
}

/* Checks the column count, and transcodes the values into converted if that is necessary. */
static bool
prepare_tuple(PgoutputDecoder *decoder, const RelationEntry *entry, Tuple *tuple, Buffer *converted, Error *error)
{
	if (tuple->count != (int) entry->layout.columns->len)
		return error_set(error, ERROR_RETRY, malformed_message);
	if (decoder->transcoder == nullptr)
		return true;
	converted->len = 0;
	for (Cell *cell = tuple->cells; cell < tuple->cells + tuple->count; cell++)
	{
		size_t start = converted->len;

		if (!transcoder_convert(decoder->transcoder, converted, cell->text, cell->len, error))
			return false;
		cell->len = converted->len - start;
	}

	/* The buffer can no longer be reallocated. */
	const char *text = buffer_text(converted);

	for (Cell *cell = tuple->cells; cell < tuple->cells + tuple->count; text += cell++->len)
		cell->text = text;
	return true;
}

/* The row has an enum value that the entry's catalog lacks, which is a new label or a former one. */
static bool
add_row_with_unknown_label(PgoutputDecoder *decoder, RelationEntry *entry, Error *error)
{
	if (entry->commit_lsn != decoder->commit_lsn && entry->stale_commit_lsn != decoder->commit_lsn)
	{
		require_newer_catalog(decoder, entry);
		if (!resolve_entry(decoder, entry, error))
			return false;
	}
	if (entry->status == RELATION_REPLICATED &&
	    enum_labels_cover_tuple(&entry->rows.enum_labels, decoder->message.new.cells))
		add_row_line(decoder, entry);
	else if (entry->status != RELATION_GONE)
		add_stale_line(decoder, entry, entry->stale_reason ?: "an enum label was renamed after these rows were written",
		               nullptr);
	return true;
}

static bool
handle_row(PgoutputDecoder *decoder, Lsn lsn, Error *error)
{
	PgoutputMessage *message = &decoder->message;
	RelationEntry *entry = begin_change(decoder, lsn, message->relation, error);

	if (entry == nullptr || entry->status != RELATION_REPLICATED)
		return entry != nullptr;
	if ((message->has_old && !prepare_tuple(decoder, entry, &message->old, &decoder->converted_old, error)) ||
	    (message->type != 'D' && !prepare_tuple(decoder, entry, &message->new, &decoder->converted_new, error)))
		return false;
	if (message->type != 'D' && !enum_labels_cover_tuple(&entry->rows.enum_labels, message->new.cells))
		return add_row_with_unknown_label(decoder, entry, error);
	add_row_line(decoder, entry);
	return true;
}

static bool
contains_all_leaves(const OidSet *oids, const SelectedTable *table)
{
	ARRAY_EACH (const Relation, leaf, table->leaves)
		if (!oid_set_contains(oids, leaf->oid))
			return false;
	return true;
}

/* A leaf that the table has lost since need not have been truncated, but its rows are removed in any case. */
static bool
handle_truncate(PgoutputDecoder *decoder, Lsn lsn, Error *error)
{
	const Oid *oids = (const Oid *) decoder->message.truncated_oids.data;
	size_t count = decoder->message.truncated_oids.len / sizeof(Oid);
	g_autoptr(OidSet) truncated = oid_set_new();
	g_autoptr(OidSet) emptied_tables = oid_set_new();

	decoder->announced_oid = 0;
	for (size_t i = 0; i < count; i++)
		oid_set_add(truncated, oids[i]);
	for (size_t i = 0; i < count; i++)
	{
		RelationEntry *entry = begin_change(decoder, lsn, oids[i], error);

		if (entry == nullptr)
			return false;
		if (entry->status != RELATION_REPLICATED || oid_set_contains(emptied_tables, entry->table->schema.oid))
			continue;
		if (entry->relation->kind == 'p' || contains_all_leaves(truncated, entry->table))
		{
			oid_set_add(emptied_tables, entry->table->schema.oid);
			line_add_truncate(decoder->out, &entry->rows.schema, &decoder->position, 0);
		}
		else if (get_leaf(entry) != 0)
			line_add_truncate(decoder->out, &entry->rows.schema, &decoder->position, get_leaf(entry));
		else
			add_stale_line(decoder, entry, "it was truncated without its children", nullptr);
	}
	return true;
}

/* lsn is the end of the message's record, and so can be that of the next change, whose _pos must not depend on it. */
static bool
handle_ddl_message(PgoutputDecoder *decoder, Lsn lsn, Error *error)
{
	LinePosition position = decoder->position;

	line_position_set_change(&position, lsn - 1, 0);
	return ddl_messages_decode(decoder->ddl_messages, &decoder->message, &position, error);
}

bool
pgoutput_decode_message(PgoutputDecoder *decoder, Lsn lsn, const char *bytes, size_t len, Error *error)
{
	if (!pgoutput_message_parse(&decoder->message, bytes, len))
		return error_set(error, ERROR_RETRY, malformed_message);

	char type = decoder->message.type;

	decoder->message_count = type == 'B' ? 0 : decoder->message_count + 1;
	if (type == 'I' || type == 'U' || type == 'D')
	{
		bool succeeded = handle_row(decoder, lsn, error);

		decoder->announced_oid = 0;
		return succeeded;
	}
	if (type == 'R')
		return handle_relation(decoder, error);
	if (type == 'T')
		return handle_truncate(decoder, lsn, error);
	if (type == 'M' && decoder->ddl_messages != nullptr)
		return handle_ddl_message(decoder, lsn, error);
	if (type == 'B')
		handle_begin(decoder);
	return true;
}

bool
pgoutput_decoder_finish_chunk(PgoutputDecoder *decoder, bool is_received, Error *error)
{
	if (decoder != nullptr && is_received)
		return filter_queue_flush(decoder->filter_queue, error);
	if (decoder != nullptr)
		filter_queue_clear(decoder->filter_queue);
	return is_received;
}

int64_t
pgoutput_decoder_get_message_count(const PgoutputDecoder *decoder)
{
	return decoder->message_count;
}

void
pgoutput_decoder_describe_failure(const PgoutputDecoder *decoder, DecodingFailure *failure)
{
	failure->announced_relation = decoder->message.type == 'R' ? decoder->message.relation : 0;
	failure->known_relations = decoder->entry_oids;
}
