#include "postgres/publication.h"

#include "common/log.h"
#include "postgres/catalog_reader.h"
#include "postgres/catalog_tracker.h"
#include "postgres/slot.h"

constexpr size_t MAX_IDENTIFIER_BYTES = 63;
constexpr size_t HINT_TABLE_LIST_BYTES = 300;
constexpr int PUBLICATION_LOCK_TIMEOUT_MS = 200;
constexpr int TABLE_LOCK_TIMEOUT_MS = 20;

bool
publication_set_names(Source *source, Error *error)
{
	const Config *config = source->config;
	char **names = source->publication_names;

	source->manages_publications = source->decoder == DECODER_PGOUTPUT && config->publication == nullptr;
	if (!source->manages_publications)
	{
		names[PUBLICATION_MAIN] = g_strdup(config->publication);
		return true;
	}
	names[PUBLICATION_MAIN] = g_strdup_printf("wal2bq_%s", config->slot);
	names[PUBLICATION_INSERT_ONLY] = g_strdup_printf("inserts_wal2bq_%s", config->slot);
	if (strlen(names[PUBLICATION_INSERT_ONLY]) <= MAX_IDENTIFIER_BYTES)
		return true;
	error_set(error, ERROR_USAGE, "could not name a publication after slot %s: the name is too long", config->slot);
	return error_set_hint(error, "Use a --slot of at most 48 characters, or give a --publication.");
}

/* The managed publication that should contain the table, which may be NULL. */
static PublicationIndex
get_expected_index(const SelectedTable *table)
{
	if (table == nullptr || (table->skip_reason != SKIP_NONE && table->skip_reason != SKIP_UNPUBLISHED))
		return PUBLICATION_NONE;
	return table->has_identity ? PUBLICATION_MAIN : PUBLICATION_INSERT_ONLY;
}

/*
 * Published by leaf, a partition's rows and TRUNCATEs name it. But only publish_via_partition_root names the table of a
 * partition that is detached before the next poll, which the column policy must know.
 */
static bool
should_publish_via_root(const Source *source)
{
	return column_policy_is_enabled(source->column_policy);
}

/* See partition_key_list_partitions. */
static bool
is_listed_by_partitions(const Relation *relation)
{
	return relation->table != nullptr && relation->table->schema.has_leaf_keys;
}

/* The Relations that the managed publication should list. A table's entry covers its partitions, but not its children.
 */
static GPtrArray *
list_expected_members(const Catalog *catalog, PublicationIndex index)
{
	GPtrArray *members = g_ptr_array_new();

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		if (get_expected_index(table) == index)
		{
			if (!is_listed_by_partitions(table->relation))
				g_ptr_array_add(members, table->relation);
			g_ptr_array_extend(members, table->children, nullptr, nullptr);
		}
	return members;
}

/*
 * Only a publication's owner can add tables, and only their own. So a role that owns none of them leaves the creation
 * to their owner, and for any other the tables that it does not own are blocked.
 */
static bool
can_create(const Catalog *catalog, PublicationIndex index)
{
	bool has_table = false;
	bool has_owned_table = false;

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		if (get_expected_index(table) != PUBLICATION_NONE)
		{
			has_table = true;
			has_owned_table |= table->relation->is_owned;
		}
	return catalog->publications[index].is_alterable && (has_owned_table || !has_table);
}

/* Lists tables until the list reaches max_list_bytes. Returns whether it is complete. */
static bool
add_create_statement(Buffer *sql, const Catalog *catalog, PublicationIndex index, size_t max_list_bytes)
{
	buffer_printf(sql, "CREATE PUBLICATION %s", catalog->publications[index].name);

	size_t start = sql->len;
	bool is_complete = true;
	g_autoptr(GPtrArray) members = list_expected_members(catalog, index);

	ARRAY_EACH (const Relation, relation, members)
		if ((is_complete = sql->len - start < max_list_bytes))
			buffer_printf(sql, "%s ONLY %s", sql->len == start ? " FOR TABLE" : ",", relation->qualified_name);
	buffer_printf(sql, " WITH (publish_via_partition_root = %s%s%s);",
	              should_publish_via_root(catalog->source) ? "true" : "false",
	              index == PUBLICATION_INSERT_ONLY ? ", publish = 'insert, truncate'" : "",
	              catalog->server_version >= 180000 ? ", publish_generated_columns = stored" : "");
	return is_complete;
}

static bool
check_user_publication(const Publication *publication, Error *error)
{
	if (publication->name == nullptr || publication->oid != 0)
		return true;

	g_autofree char *name = quote_identifier(publication->name);

	error_set(error, ERROR_REPAIR, "could not find publication %s in this database", name);
	return error_set_hint(
	    error,
	    "Correct its name, or run: CREATE PUBLICATION %s FOR TABLE ... WITH (publish_via_partition_root = true);",
	    name);
}

bool
publication_check(const Catalog *catalog, Error *error)
{
	const char *missing_name = nullptr;
	g_auto(Buffer) sql = {};
	bool is_complete = true;

	if (!catalog->source->manages_publications)
		return check_user_publication(&catalog->publications[PUBLICATION_MAIN], error);
	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
	{
		if (catalog->publications[i].oid != 0)
			continue;
		if (missing_name == nullptr && (i == PUBLICATION_MAIN || selection_has_insert_only(catalog->source->config)) &&
		    !can_create(catalog, i))
			missing_name = catalog->publications[i].name;
		buffer_add_char(&sql, ' ');
		is_complete &= add_create_statement(&sql, catalog, i, HINT_TABLE_LIST_BYTES);
	}
	if (missing_name == nullptr)
		return true;
	error_set(
	    error, ERROR_REPAIR,
	    "could not create publication %s: that takes a primary, CREATE on the database and ownership of the tables",
	    missing_name);
	return error_set_hint(error, "As the tables' owner, on the primary, run:%s%s", buffer_text(&sql),
	                      is_complete ? "" : " Then wal2bq check prints the statements for the other tables.");
}

/* A statement that waits for a lock delays the poll and every table's rows, so it has a short lock_timeout and is
 * retried. */
static bool
execute_ddl(Source *source, const char *action, const char *statement, int lock_timeout_ms, Error *error)
{
	g_autofree char *sql =
	    g_strdup_printf("BEGIN READ WRITE; SET LOCAL lock_timeout = %d; %s; COMMIT", lock_timeout_ms, statement);
	g_autoptr(Session) session = session_begin(source, error);

	if (session == nullptr)
		return false;
	if (connection_execute(session->connection, action, sql, error))
		return true;

	/* Another shipper that started at the same time has just created the object. */
	if (connection_has_sqlstate(session->connection, "42710") || connection_has_sqlstate(session->connection, "23505"))
		error->kind = ERROR_BUSY;
	return false;
}

/* On failure it bisects the list, so that a locked or dropped table delays no other. */
static void
alter_members(Source *source, const char *publication, const char *verb, void *const *table_names, unsigned count)
{
	g_auto(Buffer) sql = {};
	Error error;

	buffer_printf(&sql, "ALTER PUBLICATION %s %s TABLE", publication, verb);
	for (unsigned i = 0; i < count; i++)
		buffer_printf(&sql, "%s ONLY %s", i > 0 ? "," : "", (const char *) table_names[i]);
	if (count == 0 || execute_ddl(source, "alter the publication", buffer_text(&sql), TABLE_LOCK_TIMEOUT_MS, &error))
		return;
	if (count > 1 && error.kind != ERROR_STOPPED)
	{
		alter_members(source, publication, verb, table_names, count / 2);
		alter_members(source, publication, verb, table_names + count / 2, count - count / 2);
		return;
	}
	source->sync_failure_count += error_is_transient(&error);
	log_write(error_is_transient(&error) ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "%s: %s", (const char *) table_names[0],
	          error.message);
}

/* Returns whether a partitioned table was among them. */
static bool
drop_extra_members(const Catalog *catalog, PublicationIndex index)
{
	const Publication *publication = &catalog->publications[index];
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	bool has_partitioned_table = false;

	ARRAY_EACH (const Relation, relation, catalog->relations)
	{
		const SelectedTable *table = relation_get_table(relation);

		if (relation->entries[index].oid == 0 ||
		    (get_expected_index(table) == index && !is_listed_by_partitions(relation)))
			continue;
		has_partitioned_table |= publication->is_alterable && relation->kind == 'p';
		if (publication->is_alterable)
			g_ptr_array_add(names, (void *) relation->qualified_name);
		else if (index == PUBLICATION_MAIN && table != nullptr &&
		         !(relation->kind == 'p' ? table->has_identity : relation->has_identity))
			log_warning("UPDATE and DELETE on %s fail while it is published with no replica identity; give it one, or "
			            "run: ALTER PUBLICATION %s DROP TABLE ONLY %s;",
			            relation->qualified_name, publication->name, relation->qualified_name);
	}
	alter_members(catalog->source, publication->name, "DROP", names->pdata, names->len);
	return has_partitioned_table;
}

static void
add_missing_members(const Catalog *catalog, PublicationIndex index)
{
	const Publication *publication = &catalog->publications[index];
	g_autoptr(GPtrArray) members = list_expected_members(catalog, index);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	ARRAY_EACH (const Relation, relation, members)
		if ((relation->child ? relation->child->publication : relation->table->publication) != publication &&
		    relation->is_owned && publication->is_alterable && relation->entries[index].oid == 0)
			g_ptr_array_add(names, (void *) relation->qualified_name);
	alter_members(catalog->source, publication->name, "ADD", names->pdata, names->len);
}

static bool
create_missing_publications(const Catalog *catalog, Error *error)
{
	g_auto(Buffer) sql = {};

	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
		if (catalog->publications[i].oid == 0 && can_create(catalog, i))
			add_create_statement(&sql, catalog, i, 0);
	return sql.len == 0 || execute_ddl(catalog->source, "create the publication", buffer_text(&sql),
	                                   PUBLICATION_LOCK_TIMEOUT_MS, error);
}

/* The decoder reads rows in either form, so a failure costs only copies. */
static void
set_via_root(const Catalog *catalog, const Publication *publication)
{
	bool is_via_root = should_publish_via_root(catalog->source);
	Error error;

	if (publication->oid == 0 || !publication->is_alterable || publication->is_via_root == is_via_root)
		return;

	g_autofree char *sql = g_strdup_printf("ALTER PUBLICATION %s SET (publish_via_partition_root = %s)",
	                                       publication->name, is_via_root ? "true" : "false");

	if (!execute_ddl(catalog->source, "alter the publication", sql, PUBLICATION_LOCK_TIMEOUT_MS, &error))
		log_error_value(LOG_LEVEL_WARNING, &error);
}

/* changes is as from catalog_tracker_list_changes. Dropping a publication changes every table. */
static bool
sync_tables(Source *source, OidSet **changes, Error *error)
{
	g_autoptr(Catalog) catalog = catalog_read_trees(source, changes, error);
	bool has_dropped_root = false;

	if (catalog == nullptr || (*changes == nullptr && !publication_check(catalog, error)))
		return false;

	/* A command that was given no table patterns must not publish every table. */
	if (!source->manages_publications || source->selection.include_tables == nullptr)
		return true;
	if (*changes == nullptr && !create_missing_publications(catalog, error))
		return false;
	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
	{
		set_via_root(catalog, &catalog->publications[i]);
		has_dropped_root |= drop_extra_members(catalog, i);
	}

	/* Once it is not published via the root, such a table can take the key of its partitions, which are then added. */
	if (has_dropped_root)
	{
		catalog_unref(catalog);
		if ((catalog = catalog_read_trees(source, changes, error)) == nullptr)
			return false;
	}
	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
		add_missing_members(catalog, i);
	return true;
}

bool
publication_sync_changes(Source *source, Error *error)
{
	uint64_t generation = source->synced_generation;
	unsigned failure_count = source->sync_failure_count;
	g_autoptr(OidSet) changes = catalog_tracker_list_changes(source, &generation);

	if ((changes == nullptr || changes->len > 0) && !sync_tables(source, &changes, error))
		return false;
	if (source->sync_failure_count == failure_count)
		source->synced_generation = generation;
	return true;
}

bool
publication_sync(Source *source, Error *error)
{
	source->synced_generation = 0;
	return source->publication_names[PUBLICATION_MAIN] == nullptr ||
	       (catalog_tracker_poll(source, &(uint64_t){}, error) && publication_sync_changes(source, error));
}

bool
publication_await(Source *source, Error *error)
{
	g_autoptr(Catalog) catalog = catalog_read_current(source, 0, error);

	if (catalog == nullptr || publication_check(catalog, error))
		return catalog != nullptr;
	log_error_value(LOG_LEVEL_WARNING, error);
	return error_set(error, ERROR_RETRY, "could not continue: the publication is missing");
}

/* A temporary slot becomes consistent only once every transaction that was running at its creation has ended. */
bool
publication_restore(Source *source, Lsn *first_decodable_lsn, Error *error)
{
	g_autoptr(OidSet) all_tables = nullptr;
	ExportedSnapshot snapshot;

	if (!publication_await(source, error) || !sync_tables(source, &all_tables, error))
		return false;

	g_autoptr(Connection) connection = slot_export_snapshot(source, nullptr, &snapshot, error);

	if (connection == nullptr)
		return false;
	*first_decodable_lsn = snapshot.position;
	return true;
}

/* Ignores the decoder, since the slot that determined it may already be dropped. */
bool
publication_drop(Source *source, Error *error)
{
	g_autoptr(PGresult) result =
	    session_query(source, "read the publications",
	                  "SELECT format('DROP PUBLICATION %I', pubname) AS statement, pubname AS name, "
	                  "pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery() AS is_allowed "
	                  "FROM pg_publication WHERE pubname::text IN ('wal2bq_' || $1, 'inserts_wal2bq_' || $1)",
	                  PARAMETERS(source->config->slot), error);

	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *statement = result_get_string(result, row, "statement");

		if (string_equal(result_get_string(result, row, "name"), source->config->publication))
			continue;
		if (!result_get_boolean(result, row, "is_allowed"))
			log_info("a publication stays; to remove it, its owner can run on the primary: %s;", statement);
		else if (!execute_ddl(source, "drop the publication", statement, PUBLICATION_LOCK_TIMEOUT_MS, error))
			return false;
	}
	return result != nullptr;
}
