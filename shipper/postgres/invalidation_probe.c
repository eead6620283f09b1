#include "postgres/invalidation_probe.h"

/* Relations for each statement. A smaller bucket costs the server memory, and a larger one blocks after each change. */
constexpr unsigned BUCKET_SIZE = 32;

static const char action[] = "poll the catalog";

/* One statement for each bucket of oids, and "probe_all" for all of them, which is the only one that most polls run. */
struct InvalidationProbe
{
	GArray *oids;                /* in order of addition */
	unsigned prepared_count;     /* the statements cover this many */
	double connection_open_time; /* identifies the connection that has the statements; 0 if none has */
};

InvalidationProbe *
invalidation_probe_new()
{
	InvalidationProbe *probe = g_new0(InvalidationProbe, 1);

	probe->oids = g_array_new(false, false, sizeof(Oid));
	return probe;
}

void
invalidation_probe_free(InvalidationProbe *probe)
{
	g_array_unref(probe->oids);
	g_free(probe);
}

void
invalidation_probe_add(InvalidationProbe *probe, Oid oid)
{
	g_array_append_val(probe->oids, oid);
}

unsigned
invalidation_probe_get_size(const InvalidationProbe *probe)
{
	return probe->oids->len;
}

/* The statement for oids[start..end) returns one row, with those two numbers, if it has just been parsed. */
static void
add_statement_body(Buffer *sql, const InvalidationProbe *probe, unsigned start, unsigned end)
{
	buffer_printf(sql, " AS SELECT %u AS start, %u AS end WHERE 'now'::timestamptz = now() AND ARRAY[", start, end);
	for (unsigned i = start; i < end; i++)
		buffer_printf(sql, "%s'%u'", i > start ? "," : "", g_array_index(probe->oids, Oid, i));
	buffer_add_text(sql, "]::regclass[] IS NOT NULL;");
}

static void
add_prepare_statements(Buffer *sql, const InvalidationProbe *probe, bool has_statements)
{
	unsigned count = probe->oids->len;
	unsigned prepared_count = has_statements ? probe->prepared_count : 0;

	buffer_printf(sql, "DEALLOCATE %s; PREPARE probe_all", has_statements ? "probe_all" : "ALL");
	add_statement_body(sql, probe, 0, count);
	for (unsigned start = prepared_count - prepared_count % BUCKET_SIZE; start < count; start += BUCKET_SIZE)
	{
		if (start < prepared_count)
			buffer_printf(sql, "DEALLOCATE probe_%u;", start);
		buffer_printf(sql, "PREPARE probe_%u", start);
		add_statement_body(sql, probe, start, MIN(start + BUCKET_SIZE, count));
	}
}

/*
 * probe_all is parsed before the buckets run, so a later invalidation is left for the next call. sql is sent as one
 * transaction, in which a bucket that it prepares counts as invalidated.
 */
static bool
collect_buckets(const InvalidationProbe *probe, Connection *connection, Buffer *sql, OidSet *oids, Error *error)
{
	for (unsigned start = 0; start < probe->oids->len; start += BUCKET_SIZE)
		buffer_printf(sql, "EXECUTE probe_%u;", start);

	g_autoptr(GPtrArray) results = connection_query_all(connection, action, buffer_text(sql), error);

	ARRAY_EACH (const PGresult, result, results)
		for (int64_t i = result_get_integer(result, 0, "start"); i < result_get_integer(result, 0, "end"); i++)
			oid_set_add(oids, g_array_index(probe->oids, Oid, i));
	return results != nullptr;
}

OidSet *
invalidation_probe_collect(InvalidationProbe *probe, Connection *connection, Error *error)
{
	bool has_statements = probe->connection_open_time == connection->open_time;
	g_autoptr(OidSet) oids = oid_set_new();
	g_autoptr(PGresult) any = nullptr;
	g_auto(Buffer) sql = {};

	probe->connection_open_time = 0;
	if (!has_statements || probe->prepared_count < probe->oids->len)
		add_prepare_statements(&sql, probe, has_statements);
	else if ((any = connection_query(connection, action, "EXECUTE probe_all", nullptr, error)) == nullptr)
		return nullptr;
	if ((any == nullptr || (PQntuples(any) > 0 && probe->oids->len > 0)) &&
	    !collect_buckets(probe, connection, &sql, oids, error))
		return nullptr;
	probe->connection_open_time = connection->open_time;
	probe->prepared_count = probe->oids->len;
	return g_steal_pointer(&oids);
}
