#include "postgres/copy_statement.h"

#include <inttypes.h>

#include "postgres/transcoder.h"

static bool
set_table_changed_error(const SelectedTable *table, Error *error)
{
	g_autofree char *copy_action = g_strdup_printf("copy %s", table->relation->qualified_name);

	return error_set_cause(error, ERROR_RETRY, copy_action, "it was altered, rewritten or truncated during the copy");
}

bool
copy_statement_classify_error(const Connection *connection, const SelectedTable *table, Error *error)
{
	if (connection_has_sqlstate(connection, "42P01") || connection_has_sqlstate(connection, "42703") ||
	    connection_has_sqlstate(connection, "3F000"))
		set_table_changed_error(table, error);
	return false;
}

/* The condition that selects the chunk's leaves in chunk->relation. The caller frees it. */
static char *
build_leaf_condition(Connection *connection, const CopyChunk *chunk, Error *error)
{
	if (chunk->relation == chunk->leaf)
		return g_strdup("true");
	if (chunk->leaf == nullptr)
	{
		g_auto(Buffer) oids = {};

		ARRAY_EACH (const Relation, child, chunk->children)
			buffer_printf(&oids, "%s%u", oids.len > 0 ? "," : "", child->oid);
		return g_strdup_printf("tableoid = ANY ('{%s}'::oid[])", buffer_text(&oids));
	}

	/* With the partition constraint, the other partitions are neither read nor locked. */
	g_autofree char *sql = g_strdup_printf("SELECT pg_get_partition_constraintdef(%u) AS condition", chunk->leaf->oid);
	g_autoptr(PGresult) result = connection_query(connection, COPY_ACTION, sql, nullptr, error);

	return result != nullptr ? g_strdup(result_get_string(result, 0, "condition") ?: "true") : nullptr;
}

/* The SELECT of the chunk's leaves, ending in a WHERE clause; the caller frees it. Children add tableoid. */
static char *
build_select(Connection *connection, const SelectedTable *table, const CopyChunk *chunk, Error *error)
{
	const RelationSchema *schema = &table->schema;
	const char *relation_name = chunk->relation->qualified_name;
	g_autofree char *condition = build_leaf_condition(connection, chunk, error);
	g_auto(Buffer) columns = {};

	if (condition == nullptr)
		return nullptr;
	for (int i = 0; i < schema->column_count + (chunk->leaf == nullptr); i++)
	{
		g_autofree char *name = quote_identifier(i < schema->column_count ? schema->columns[i].name : "tableoid");

		buffer_printf(&columns, "%s%s", i > 0 ? ", " : "", name);
	}
	return g_strdup_printf("SELECT %s FROM %s%s WHERE (%s)", buffer_text(&columns),
	                       chunk->relation == chunk->leaf ? "ONLY " : "", relation_name, condition);
}

/* Appends the condition that each of the chunk's leaves has its old file and is still in chunk->relation. */
static void
add_leaf_validation(Buffer *sql, const CopyChunk *chunk)
{
	const Relation *leaf = chunk->leaf;

	if (leaf != nullptr)
	{
		buffer_printf(sql, "pg_relation_filenode(%u) = %u", leaf->oid, leaf->filenode);
		if (chunk->relation != leaf)
			buffer_printf(sql, " AND %u::oid IN (SELECT pg_partition_ancestors(%u))", chunk->relation->oid, leaf->oid);
		return;
	}

	/* The probe locks exactly the current descendants of an inheritance parent. */
	buffer_add_text(sql, "NOT EXISTS (VALUES ");
	ARRAY_EACH (const Relation, child, chunk->children)
		buffer_printf(sql, "%s(%u::oid, %u::oid)", child != chunk->children->pdata[0] ? ", " : "", child->oid,
		              child->filenode);
	buffer_add_text(
	    sql, " EXCEPT SELECT relation, pg_relation_filenode(relation) FROM pg_locks WHERE pid = pg_backend_pid())");
}

/*
 * The snapshot shows the old catalog, but a statement reads the current file under the current names: after a rewrite
 * it returns no rows, and no error. So this takes the lock, and then compares the two.
 */
static bool
lock_and_validate(Connection *connection, const SelectedTable *table, const CopyChunk *chunk, const char *select,
                  Error *error)
{
	const Relation *relation = chunk->relation;
	g_autofree char *name = quote_literal(relation->qualified_name);
	g_auto(Buffer) sql = {};

	buffer_printf(&sql, "SELECT to_regclass(%s) = %u::oid AND ", name, relation->oid);
	add_leaf_validation(&sql, chunk);
	buffer_printf(&sql, " AS is_unchanged, probe.* FROM (SELECT) AS one_row LEFT JOIN (%s LIMIT 0) AS probe ON true",
	              select);

	g_autoptr(PGresult) result = connection_query(connection, COPY_ACTION, buffer_text(&sql), nullptr, error);

	if (result == nullptr)
		return copy_statement_classify_error(connection, table, error);
	for (int i = 0; i < table->schema.column_count; i++)
	{
		const Attribute *attribute = relation_find_attribute(relation, table->schema.columns[i].name, i);

		if (attribute == nullptr || PQftablecol(result, i + 1) != attribute->attnum ||
		    PQftype(result, i + 1) != table->schema.columns[i].type.oid)
			return set_table_changed_error(table, error);
	}
	return result_get_boolean(result, 0, "is_unchanged") || set_table_changed_error(table, error);
}

/* A row keeps its xmin when it is frozen, so after a wraparound an old row can pass too. That only costs its upload. */
static void
add_xmin_condition(Buffer *sql, int64_t min_xid)
{
	buffer_printf(sql, " AND age(xmin) BETWEEN 0 AND (SELECT age('%" PRIu32 "'::xid))", (uint32_t) min_xid);
}

bool
copy_statement_start(Connection *connection, const SelectedTable *table, const CopyChunk *chunk, const char *row_filter,
                     int64_t min_xid, bool is_transcoded, Error *error)
{
	bool has_range = chunk->first_page > 0 || chunk->end_page < COPY_END_PAGE;
	g_autofree char *select = build_select(connection, table, chunk, error);
	g_auto(Buffer) sql = {};

	if (select == nullptr || !lock_and_validate(connection, table, chunk, select, error))
		return false;

	/* The server converts the statements on arrival, so this setting affects only the rows. */
	if (is_transcoded)
		buffer_add_text(&sql, "SET LOCAL " TRANSCODER_SETTING "; ");

	/* Each chunk must read only its own pages, whatever indexes a row filter could use. */
	buffer_printf(&sql,
	              "SET LOCAL max_parallel_workers_per_gather = 0; "
	              "SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off; "
	              "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_tidscan = on; SET LOCAL enable_seqscan = %s; "
	              "COPY (%s",
	              has_range ? "off" : "on", select);
	if (chunk->leaf != nullptr && chunk->relation != chunk->leaf && chunk->relation->is_readable)
		buffer_printf(&sql, " AND tableoid = %u::oid", chunk->leaf->oid);
	if (has_range)
		buffer_printf(&sql, " AND ctid >= '(%" PRId64 ",0)'", chunk->first_page);
	if (chunk->end_page < COPY_END_PAGE)
		buffer_printf(&sql, " AND ctid < '(%" PRId64 ",0)'", chunk->end_page);
	if (min_xid != 0 && chunk->relation->is_readable)
		add_xmin_condition(&sql, min_xid);
	if (row_filter != nullptr)
		buffer_printf(&sql, " AND (%s)", row_filter);
	buffer_add_text(&sql, ") TO STDOUT");
	return connection_execute(connection, COPY_ACTION, buffer_text(&sql), error);
}
