/* Finds what would stop replication or harm the server. */
#include "postgres/source.h"

#include "format/pattern.h"
#include "postgres/catalog_reader.h"
#include "postgres/omitted_columns.h"
#include "postgres/publication.h"
#include "postgres/standby.h"

constexpr int MIN_MAJOR_VERSION = 14;
constexpr int MAX_MAJOR_VERSION = 19;

static const char check_sql[] = {
#embed "postgres/check.sql" suffix(, )
    0};

typedef struct Check
{
	Source *source;
	const Catalog *catalog;
	GPtrArray *problems;
	GPtrArray *warnings;
	bool is_publication_missing; /* and the role cannot create it */
} Check;

static void
add_error(GPtrArray *findings, const Error *error)
{
	g_ptr_array_add(findings, g_memdup2(error, sizeof(Error)));
}

[[gnu::format(printf, 4, 5)]] static void
add_finding(GPtrArray *findings, ErrorKind kind, const char *hint, const char *format, ...)
{
	va_list arguments;
	Error finding = {};

	va_start(arguments, format);

	g_autofree char *message = g_strdup_vprintf(format, arguments);
	g_autofree char *escaped = string_escape_invalid(message);

	va_end(arguments);
	error_set(&finding, kind, "%s", escaped);
	error_set_hint(&finding, "%s", hint);
	add_error(findings, &finding);
}

static void
check_capacity(const Check *check, const PGresult *settings, const SlotInfo *slot)
{
	int required_slots = result_get_integer(settings, 0, "slot_count") + (slot->exists ? 1 : 2);
	int stream_senders = result_get_boolean(settings, 0, "is_standby") ? 2 : 1;
	int required_senders = result_get_integer(settings, 0, "sender_count") + (slot->is_active ? 0 : stream_senders) + 1;

	/* Once the slot exists, a shortage only delays copies, and may be caused by a running wal2bq's own copy. */
	GPtrArray *findings = slot->exists ? check->warnings : check->problems;

	g_autofree char *slots_hint = g_strdup_printf(
	    "Drop an unused slot, or run: ALTER SYSTEM SET max_replication_slots = %d; then restart PostgreSQL.",
	    required_slots + 2);
	g_autofree char *senders_hint =
	    g_strdup_printf("Run: ALTER SYSTEM SET max_wal_senders = %d; then restart PostgreSQL.", required_senders + 2);

	if (required_slots > result_get_integer(settings, 0, "max_slots"))
		add_finding(findings, ERROR_REPAIR, slots_hint,
		            "too few replication slots are free: wal2bq needs one, and a second while it copies");
	if (required_senders > result_get_integer(settings, 0, "max_senders"))
		add_finding(findings, ERROR_REPAIR, senders_hint,
		            "too few WAL senders are free: wal2bq needs one (two on a standby), and another while it copies");
}

/* An existing slot, or one that replaces it, adds no risk to what the server already runs. */
static void
check_wal_limit(const Check *check, const PGresult *settings, const SlotInfo *slot)
{
	bool is_rejected = !slot->exists && !check->source->config->allow_unlimited_wal;
	g_autofree char *hint = g_strdup_printf(
	    "Choose what the disk can spare: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf(); On "
	    "a managed server use its parameter group or flags; Azure, Cloud SQL and AlloyDB may not offer it. Past the "
	    "limit "
	    "the slot is lost, and wal2bq resync --all recovers.%s",
	    is_rejected ? " To accept the risk instead, give --allow-unlimited-wal." : "");

	if (result_get_boolean(settings, 0, "is_retention_unlimited"))
		add_finding(is_rejected ? check->problems : check->warnings, ERROR_REPAIR, hint,
		            "max_slot_wal_keep_size has no limit%s: while wal2bq is down, WAL can fill the server's disk",
		            is_rejected ? ", so no slot is created" : "");
}

static void
check_retention(const Check *check, const PGresult *settings)
{
	const char *unsynchronized_slots = result_get_string(settings, 0, "unsynchronized_slots");
	const char *inactive_slots = result_get_string(settings, 0, "inactive_standby_slots");

	if (result_get_boolean(settings, 0, "is_synchronous"))
		add_finding(check->problems, ERROR_REPAIR,
		            "Name the real standbys, by their application_name: ALTER SYSTEM SET synchronous_standby_names = "
		            "'NAME'; SELECT pg_reload_conf();",
		            "synchronous_standby_names matches wal2bq, so commits would wait for BigQuery");
	if (inactive_slots != nullptr)
		add_finding(check->warnings, ERROR_REPAIR,
		            "Start that standby, or remove its slot from the setting and run: SELECT pg_reload_conf();",
		            "synchronized_standby_slots names an inactive or missing slot (%s), so PostgreSQL sends no changes",
		            inactive_slots);
	if (unsynchronized_slots == nullptr)
		return;

	g_autofree char *hint = g_strdup_printf("List the standbys that can be promoted: ALTER SYSTEM SET "
	                                        "synchronized_standby_slots = '%s'; SELECT pg_reload_conf();",
	                                        unsynchronized_slots);

	add_finding(check->warnings, ERROR_REPAIR, hint,
	            "synchronized_standby_slots is empty, so BigQuery can get changes that a failover then undoes");
}

static void
check_server(const Check *check, const PGresult *settings)
{
	bool is_logical = result_get_boolean(settings, 0, "is_wal_level_sufficient");
	bool is_standby = result_get_boolean(settings, 0, "is_standby");
	bool can_decode = is_standby ? result_get_integer(settings, 0, "version") >= 160000 : is_logical;
	SlotInfo slot = {};
	Error error;

	if (!source_get_slot_info(check->source, &slot, &error))
		add_error(check->problems, &error);
	else if (slot.invalidation_reason[0] != '\0')
		add_finding(check->warnings, ERROR_REPAIR, "wal2bq resync --all makes a new one and copies every table.",
		            "slot %s is lost: %s", check->source->config->slot, slot.invalidation_reason);
	if (is_standby && result_get_integer(settings, 0, "version") < 160000)
		add_finding(check->problems, ERROR_REPAIR, "Connect to the primary.",
		            "the server is a standby, which can decode only from PostgreSQL 16 on");
	else if (is_standby && !result_get_boolean(settings, 0, "hot_standby_feedback"))
		add_finding(
		    check->problems, ERROR_REPAIR,
		    "On the standby, run: ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();",
		    "hot_standby_feedback is off on this standby, so vacuuming on the primary would invalidate the slot");
	else if (is_standby && !result_get_boolean(settings, 0, "has_primary_slot"))
		add_finding(
		    check->warnings, ERROR_REPAIR,
		    "On the primary, run: SELECT pg_create_physical_replication_slot('standby'); on the standby: ALTER "
		    "SYSTEM SET primary_slot_name = 'standby'; SELECT pg_reload_conf();",
		    "this standby uses no physical slot, so losing its connection to the primary can invalidate wal2bq's slot");
	else if (!is_standby && !is_logical)
		add_finding(check->problems, ERROR_REPAIR, WAL_LEVEL_HINT, "wal_level is not logical");
	check_capacity(check, settings, &slot);

	/* A real attempt finds what no setting shows: pg_hba.conf, the library, the list of allowed plugins. */
	can_decode &= result_get_integer(settings, 0, "slot_count") < result_get_integer(settings, 0, "max_slots");
	if (result_get_integer(settings, 0, "sender_count") < result_get_integer(settings, 0, "max_senders") &&
	    !slot_test_replication(check->source, can_decode, &error))
		add_error(check->problems, &error);
	check_wal_limit(check, settings, &slot);
	check_retention(check, settings);
}

/* The rules as they are written do not show such a restriction. */
static void
check_inherited_restrictions(const Check *check, const Relation *relation)
{
	ColumnPolicy *policy = check->source->column_policy;
	g_auto(TableSettings) settings = {};

	config_get_default_settings(check->source->config, &settings);
	ARRAY_EACH (const Rule, rule, check->source->config->rules)
		if (relation_matches_ancestry(relation, rule->table))
			table_settings_apply_rule(&settings, rule);
	for (const Attribute *attribute = relation->attributes;
	     attribute < relation->attributes + relation->attribute_count; attribute++)
	{
		Restriction restriction = column_policy_get_restriction(policy, (ColumnId){relation->oid, attribute->attnum});
		bool is_named = array_contains_string(settings.exclude_columns, attribute->name) ||
		                array_contains_string(settings.hash_columns, attribute->name) ||
		                (settings.include_columns && !array_contains_string(settings.include_columns, attribute->name));

		if (restriction != RESTRICTION_NONE && !is_named)
			add_finding(
			    check->warnings, ERROR_INVALID,
			    "To keep it so, write the present names in the rule. To send it, remove the entry that names it.",
			    "column \"%s\" of %s is %s by a rule for a former name or a related table", attribute->name,
			    relation->qualified_name, restriction == RESTRICTION_HASH ? "hashed" : "excluded");
	}
}

static void
check_table(const Check *check, const SelectedTable *table)
{
	const char *name = table->relation->qualified_name;
	SkipReason reason = table->skip_reason;
	bool awaits_sync = table->is_pending_publication || (reason == SKIP_UNPUBLISHED && check->is_publication_missing &&
	                                                     table->target_publication->oid == 0);

	if (reason != SKIP_NONE && !awaits_sync)
		add_finding(check->problems, ERROR_DENIED, table->skip_hint, "table %s is blocked: %s", name,
		            table->skip_message);
	if (reason != SKIP_NONE && reason != SKIP_UNPUBLISHED)
		return;
	if (column_policy_is_enabled(check->source->column_policy))
		check_inherited_restrictions(check, table->relation);
	if (table->leaf_without_key != nullptr && !table->is_insert_only)
	{
		g_autofree char *statement = relation_get_identity_hint(table->leaf_without_key);
		g_autofree char *hint = g_strdup_printf("Give it a primary key, or run: %s", statement);

		add_finding(check->warnings, ERROR_INVALID, hint,
		            "table %s has no usable replica identity: inserts are replicated, but an UPDATE or DELETE means "
		            "copying it again",
		            name);
	}
	ARRAY_EACH (const char, column, table->omitted_columns)
	{
		Error warning = omitted_column_describe(table, column);

		add_finding(check->warnings, warning.kind, warning.hint, "%s", warning.message);
	}
}

/*
 * A rule that restricts no column is probably misspelled. If its table pattern matches nothing, a column of that name
 * in another table is probably the intended one.
 */
static void
check_restricted_column(const Check *check, const Rule *rule, const char *column)
{
	ColumnPolicy *policy = check->source->column_policy;
	const SelectedTable *exposed = nullptr;
	bool matches_any_table = false;
	const char *hint = "Correct the rule, or remove it.";

	ARRAY_EACH (const SelectedTable, table, check->catalog->tables)
	{
		Oid oid = table->relation->oid;
		bool matches = column_policy_applies_rule(policy, oid, rule);

		if (matches && (pattern_is_literal(rule->table) || column_policy_has_column_name(policy, oid, column)))
			return;
		matches_any_table |= matches;
		for (int i = 0; i < table->schema.column_count && exposed == nullptr; i++)
			if (strcmp(table->schema.columns[i].name, column) == 0 && !table->schema.columns[i].hashed)
				exposed = table;
	}
	if (matches_any_table)
		add_finding(check->warnings, ERROR_INVALID, hint,
		            "the rule for %s hides \"%s\", but matches no selected table with such a column", rule->table,
		            column);
	else if (exposed != nullptr)
		add_finding(
		    check->problems, ERROR_REPAIR, hint,
		    "the rule for %s hides \"%s\" but matches no selected table, while %s would ship a column of that name",
		    rule->table, column, exposed->relation->qualified_name);
}

/* An override follows no rename, so one that names no column has no effect. */
static void
check_type_override(const Check *check, const Rule *rule, const char *column)
{
	ARRAY_EACH (const SelectedTable, table, check->catalog->tables)
		if (pattern_matches_table(rule->table, table->relation->schema, table->relation->name) &&
		    relation_find_attribute(table->relation, column, 0) != nullptr)
			return;
	add_finding(check->warnings, ERROR_INVALID, "Write the column's present name in \"types\", or remove the entry.",
	            "the rule for %s sets the type of \"%s\", but matches no selected table with such a column",
	            rule->table, column);
}

static void
check_rule(const Check *check, const Rule *rule)
{
	ARRAY_EACH (const Label, override, rule->settings.types)
		check_type_override(check, rule, override->key);
	ARRAY_EACH (const char, column, rule->settings.exclude_columns)
		check_restricted_column(check, rule, column);
	ARRAY_EACH (const char, column, rule->settings.hash_columns)
		check_restricted_column(check, rule, column);
	if (!pattern_is_literal(rule->table))
		return;
	ARRAY_EACH (const char, column, rule->settings.include_columns)
		ARRAY_EACH (const SelectedTable, table, check->catalog->tables)
			if (relation_matches_ancestry(table->relation, rule->table) &&
			    !column_policy_has_column_name(check->source->column_policy, table->relation->oid, column))
				add_finding(check->problems, ERROR_INVALID, "Correct its include_columns.",
				            "table %s has no such column: a rule includes \"%s\"", table->relation->qualified_name,
				            column);
}

static bool
has_matching_table(const Catalog *catalog, const char *pattern, bool includes_extension_tables)
{
	ARRAY_EACH (const Relation, relation, catalog->relations)
		if (relation->kind != 'f' && (includes_extension_tables || !relation->is_extension_table) &&
		    pattern_matches_table(pattern, relation->schema, relation->name))
			return true;
	return false;
}

/* Only a named table must exist: wildcards and exclusions can be meant for tables that are created later. */
static void
check_patterns(const Check *check)
{
	const Config *config = check->source->config;
	const char *hint = "Patterns are schema.table and case-sensitive. Views, materialized views and foreign tables are "
	                   "never replicated, and no wildcard selects an extension's table.";

	ARRAY_EACH (const char, pattern, config->tables)
		if (!has_matching_table(check->catalog, pattern, pattern_is_literal(pattern)))
			add_finding(pattern_is_literal(pattern) ? check->problems : check->warnings, ERROR_INVALID, hint,
			            "no table matches %s", pattern);
	ARRAY_EACH (const char, pattern, config->exclude_tables)
		if (!has_matching_table(check->catalog, pattern, true))
			add_finding(check->warnings, ERROR_INVALID, hint,
			            "no table matches %s in exclude_tables, so it excludes nothing", pattern);
}

/* A new major version can change what a publication means, as 19 did, so that rows would be wrong without an error. */
static bool
check_version(Source *source, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);
	int major_version = session != nullptr ? PQserverVersion(session->connection->pg) / 10000 : 0;

	if (session == nullptr || (major_version >= MIN_MAJOR_VERSION && major_version <= MAX_MAJOR_VERSION))
		return session != nullptr;
	error_set(error, ERROR_REPAIR, "could not use PostgreSQL %d: this release of wal2bq supports %d to %d",
	          major_version, MIN_MAJOR_VERSION, MAX_MAJOR_VERSION);
	return error_set_hint(error, major_version > MAX_MAJOR_VERSION ? "Upgrade wal2bq." : "Upgrade PostgreSQL.");
}

void
source_check_server(Source *source, GPtrArray *problems, GPtrArray *warnings)
{
	Check check = {.source = source, .problems = problems, .warnings = warnings};
	Error error;
	g_autoptr(PGresult) settings = check_version(source, &error)
	                                   ? session_query(source, "read the server's settings", check_sql, nullptr, &error)
	                                   : nullptr;

	if (settings != nullptr)
		check_server(&check, settings);
	else
		add_error(problems, &error);

	/* Only copies need the standby, so it does not keep the stream from starting. */
	if (settings != nullptr && source->config->copy_source != nullptr && !standby_check(source, &error))
		add_error(warnings, &error);
}

void
source_check_tables(Source *source, GPtrArray *problems, GPtrArray *warnings)
{
	Error error;
	g_autoptr(Catalog) catalog = catalog_read_current(source, 0, &error);
	Check check = {source, catalog, problems, warnings};

	check.is_publication_missing = catalog != nullptr && !publication_check(catalog, &error);
	if (catalog == nullptr || check.is_publication_missing)
		add_error(problems, &error);
	if (catalog == nullptr)
		return;
	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		check_table(&check, table);
	ARRAY_EACH (const Rule, rule, source->config->rules)
		check_rule(&check, rule);
	check_patterns(&check);
}
