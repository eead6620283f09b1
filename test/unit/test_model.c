/* The model: its stored forms, which must stay those of the first release, and its rules. */
#include <assert.h>
#include <stdio.h>

#include "model/naming.h"
#include "model/record_format.h"
#include "model/replica_rules.h"
#include "model/settings_digest.h"

#define GOLDEN_JOURNAL "test/upgrade/golden/journal.jsonl"

/* The JSON in this file has single quotes, which json-c accepts. */
#define ID_COLUMN "{'attnum':1,'name':'id','field':'id','typid':20,'kind':'INT64'}"
#define STRING_COLUMN(attnum, name)                                                                                    \
	"{'attnum':" #attnum ",'name':'" name "','field':'" name "','typid':25,'kind':'STRING','toastable':true}"

static const Watermark flushed = {7, 0x1000};

static void
assert_string(const char *actual, const char *expected)
{
	if (!string_equal(actual, expected))
	{
		fprintf(stderr, "expected: %s\n  actual: %s\n", expected ?: "NULL", actual ?: "NULL");
		abort();
	}
}

static void
assert_record_json(const TableRecord *record, json_object *expected)
{
	g_autoptr(json_object) actual = table_record_to_json(record);

	assert(expected != nullptr);
	if (!json_object_equal(actual, expected))
		assert_string(json_dump(actual), json_dump(expected));
}

/* members may override the defaults, since the last of two equal keys counts. */
static TableSchema *
try_parse_schema(const char *columns, const char *members, Error *error)
{
	g_autofree char *text = g_strdup_printf(
	    "{'oid':100,'schema':'public','name':'item','natts':2,'key':[1],'storage':'a','columns':[%s]%s}", columns,
	    members);
	g_autoptr(json_object) json = json_tokener_parse(text);

	assert(json != nullptr);
	return table_schema_from_json(json, error);
}

static TableSchema *
parse_schema(const char *columns, const char *members)
{
	TableSchema *schema = try_parse_schema(columns, members, &(Error){});

	assert(schema != nullptr);
	return schema;
}

static TableSchema *
bind_schema(TableRecord *record, const TableSchema *previous, const char *columns, const char *members)
{
	TableSchema *schema = parse_schema(columns, members);

	table_record_bind_schema(record, schema, previous);
	return schema;
}

static GPtrArray *
make_array(const void *item)
{
	GPtrArray *array = g_ptr_array_new();

	g_ptr_array_add(array, (void *) item);
	return array;
}

static void
test_positions()
{
	const char *line_pos = "00000001000000a0000000000000009000000002";
	Position position = position_from_line(0x12, line_pos, POS_DIGITS);
	Position prefix = position_from_line(0x12, line_pos, COPY_DIGITS);
	g_autofree char *overlong = g_strnfill(1000, 'f');

	assert_string(watermark_to_position((Watermark){0xab, 0xf0000001000000a0}).digits, "00abf0000001000000a0");
	assert(watermark_equal(watermark_parse("00abf0000001000000a0"), (Watermark){0xab, 0xf0000001000000a0}));
	assert(watermark_equal(position_to_watermark(position), (Watermark){0x12, 0x1000000a0}));
	assert(watermark_is_none(watermark_parse(nullptr)) && watermark_equal(watermark_parse(""), (Watermark){}));
	assert_string(position_pad(prefix).digits, "001200000001000000a0000000000000000000000000");
	assert(position_is_below(prefix, position) && !position_is_below(position, position));
	assert(position_is_below(position_parse(nullptr), position_parse("")));
	assert(!position_is_below(position_parse(nullptr), position_parse(nullptr)));
	assert(strlen(position_parse(overlong).digits) == EPOCH_DIGITS + POS_DIGITS);
}

static void
test_oid_sets()
{
	g_autoptr(json_object) json = json_tokener_parse("{'oids':['4000000000',9,'10',9]}");
	g_autoptr(OidSet) set = oid_set_from_json(json, "oids");
	g_autoptr(OidSet) copy = oid_set_copy(set);
	g_autoptr(OidSet) empty = oid_set_copy(nullptr);

	assert(oid_set_equal(set, copy) && oid_set_equal(empty, nullptr) && !oid_set_contains(nullptr, 9));
	assert(oid_set_add(set, 11) && !oid_set_add(set, 11));
	oid_set_remove(set, 10);
	oid_set_remove(set, 12);
	assert(oid_set_contains(set, 11) && !oid_set_contains(set, 10) && !oid_set_equal(set, copy));
	oid_set_to_json(json, "oids", set);
	assert_string(json_dump(json), "{\"oids\":[\"9\",\"11\",\"4000000000\"]}");
}

/* Every string and number is distinct, so that two exchanged keys fail. test_boolean_keys covers the booleans. */
static TableRecord *
make_populated_record()
{
	TableRecord *record = table_record_new("public", "item");

	record->former_schema = g_strdup("old_schema");
	record->former_name = g_strdup("old_name");
	record->base_name = g_strdup("public_item");
	record->dataset = g_strdup("shop");
	record->replica = g_strdup("items_2");
	record->requested_name = g_strdup("items");
	record->mode = MODE_APPEND;
	record->selection_digest = g_strdup("aaaa");
	record->layout_digest = g_strdup("bbbb");
	record->has_destination = true;
	record->log_column_count = 1;
	record->schema_position = position_parse("0001aa");
	record->base_copy = position_parse("");
	record->purge_below = position_parse("0001cc");
	record->gap_limit = (Watermark){1, 0x30};
	record->view_limit = (Watermark){1, 0x20};
	record->merged = (Watermark){1, 0x10};
	record->unmerged[CHANGE_ANY] = (Watermark){1, 0x11};
	record->unmerged[CHANGE_REMOVAL] = (Watermark){1, 0x11};
	record->unmerged[CHANGE_TRUNCATION] = record->merged;
	record->reason = g_strdup("its key changed");
	record->saved_staleness = g_strdup("0-0 0 0:5:0");
	record->partition_column = g_strdup("created_at");
	record->limit_time = 1;
	record->key_chain_bound = 2;
	record->merged_commit_time = 3;
	record->merged_at = 4;
	record->views_updated_at = 5;
	record->trimmed_at = 6;
	record->mean_merge_bytes = 7;
	record->range_start = -8;
	record->range_interval = 9;
	record->expiry_days = 10;
	record->copy_count = 11;
	record->copied_row_count = 12;
	record->change_count = 13;
	record->dead_letter_count = 14;
	record->dead_letters.last_untracked = position_parse("0001ff");
	dead_letter_set_add(&record->dead_letters, (DeadLetter){23, position_parse("0001ee")});
	record->bytes_billed = 15;
	oid_set_add(record->former_oids, 16);
	oid_set_add(record->leaves_to_copy, 17);
	g_array_append_vals(record->removed_leaves, &(RemovedLeaf){18, 19, 20}, 1);

	record->source_schema = bind_schema(
	    record, nullptr,
	    "{'attnum':2,'name':'Tag s','field':'Tag_s','typid':1009,'kind':'STRING','array':true,'toastable':true,"
	    "'comment':'labels','fill':'[]','fill_exact':'{}'}",
	    ",'key':[2],'natts':3,'partitioned':true,'settled':true,'leaves':[22,21],'born':[22],'facts':['b','a']");

	Column *column = record->source_schema->columns->pdata[0];

	column->added_at = position_parse("0001dd");
	string_assign(&column->target_name, "tags");
	record->target_schema = table_schema_ref(record->source_schema);
	record->replica_schema = table_schema_ref(record->source_schema);
	record->is_active = true;
	return record;
}

static void
test_record_keys()
{
	g_autoptr(json_object) expected = json_tokener_parse(
	    "{'format':1,'schema':'public','name':'item','former_schema':'old_schema','former_name':'old_name',"
	    "'stem':'public_item','dataset':'shop','replica':'items_2','asked':'items','mode':'append',"
	    "'selection_digest':'aaaa','layout_digest':'bbbb','log_ready':2,'followed':true,"
	    "'shape_pos':'0001aa','floor':'','sweep_before':'0001cc',"
	    "'broken_at':'00010000000000000030','unpublished_at':'00010000000000000020','merged':'00010000000000000010',"
	    "'pending':true,'pending_removal':true,'pending_cut':false,"
	    "'detail':'its key changed','staleness':'0-0 0 0:5:0','pinned':'created_at',"
	    "'held_time':1,'chain_bound':2,'merged_time':3,'merged_at':4,'viewed_at':5,'trimmed_at':6,'merge_bytes':7,"
	    "'range_start':-8,'range_interval':9,'expiry_days':10,"
	    "'copies':11,'rows_copied':12,'changes':13,'dead_letters':14,'bytes_billed':15,"
	    "'unresolved':{'tracked':[{'digest':23,'pos':'0001ee'}],'untracked':'0001ff'},"
	    "'former_leaves':['16'],'leaves_to_copy':['17'],'lost_leaves':[{'leaf':18,'commit':19,'time':20}],"
	    "'log_columns':[{'name':'Tag_s','source':'Tag s','kind':'STRING','array':true,'keyed':true,"
	    "'bindings':['100:2']}],"
	    "'shape':{'oid':100,'schema':'public','name':'item','natts':3,'partitioned':true,'whole_rows':false,"
	    "'storage':'a','settled':true,'leaves':['21','22'],'facts':['a','b'],'key':[2],"
	    "'columns':[{'attnum':2,'name':'Tag s','field':'Tag_s','typid':1009,'kind':'STRING','array':true,"
	    "'toastable':true,'hashed':false,'comment':'labels','log':'Tag_s','target':'tags','since':'0001dd',"
	    "'fill':'[]','fill_exact':'{}'}]},"
	    "'wanted':true,'shown':true}");
	TableRecord *record = make_populated_record();
	g_autoptr(TableRecord) copy = table_record_copy(record);

	assert_record_json(record, expected);
	table_record_free(record);
	assert_record_json(copy, expected);

	TableSchema *schema_copy = table_schema_copy(copy->source_schema);

	assert(schema_copy->key->pdata[0] == schema_copy->columns->pdata[0]);
	table_schema_assign(&copy->source_schema, schema_copy);
	table_schema_assign(&copy->target_schema, schema_copy);
	table_schema_assign(&copy->replica_schema, schema_copy);
	table_schema_unref(schema_copy);
	assert_record_json(copy, expected);

	g_autoptr(TableRecord) parsed = table_record_parse(json_dump(expected), flushed, &(Error){});

	assert_record_json(parsed, expected);
	assert(parsed->source_schema == parsed->target_schema && parsed->target_schema == parsed->replica_schema);
	assert(watermark_equal(parsed->unmerged[CHANGE_REMOVAL], flushed));
	assert(!table_record_has_unmerged(parsed, CHANGE_TRUNCATION));

	/* An inactive record stores no digest of a key. */
	parsed->is_active = false;
	json_object_object_del(expected, "followed");
	json_put(json_get_member(expected, "unresolved"), "tracked", json_object_new_array());
	assert_record_json(parsed, expected);
}

static void
test_boolean_keys()
{
	g_autoptr(TableRecord) record = table_record_new("public", "item");
	LogColumn *column = table_record_add_log_column(record);
	g_autoptr(json_object) expected = json_tokener_parse(
	    "{'format':1,'schema':'public','name':'item','mode':'merge','log_ready':0,'merged':'00000000000000000000',"
	    "'pending':false,'pending_removal':false,'pending_cut':false,'former_leaves':[],'leaves_to_copy':[],"
	    "'lost_leaves':[],'log_columns':[{'name':'id','kind':'BOOL','bindings':[]}]}");
	json_object *expected_column = json_get_item(json_get_member(expected, "log_columns"), 0);
	const struct
	{
		json_object *object;
		const char *key;
		bool *member;
	} cases[] = {{expected, "followed", &record->is_active},
	             {expected, "trimmed", &record->is_trimmed},
	             {expected, "needs_copy", &record->needs_copy},
	             {expected, "needs_rebuild", &record->needs_rebuild},
	             {expected, "scrub_keys", &record->needs_key_scrub},
	             {expected, "has_moves", &record->has_toast_key_changes},
	             {expected, "reselected", &record->is_selection_changed},
	             {expected, "needs_history", &record->has_unchanged_toast},
	             {expected_column, "array", &column->is_array},
	             {expected_column, "hashed", &column->is_hashed},
	             {expected_column, "unchanged", &column->has_unchanged_toast},
	             {expected_column, "inexact", &column->has_inexact_values},
	             {expected_column, "hidden", &column->is_restricted},
	             {expected_column, "scrubbed", &column->is_scrubbed},
	             {expected_column, "keyed", &column->is_in_key}};

	column->name = g_strdup("id");
	assert_record_json(record, expected);
	for (int i = 0; i < COUNT_OF(cases); i++)
	{
		*cases[i].member = true;
		json_put_boolean(cases[i].object, cases[i].key, true);
		assert_record_json(record, expected);

		g_autoptr(TableRecord) parsed = table_record_parse(json_dump(expected), flushed, &(Error){});

		assert_record_json(parsed, expected);
	}
}

static void
test_invalid_records()
{
#define RECORD_WITH_COLUMN(members)                                                                                    \
	"{'format':1,'log_columns':[{'name':'id','kind':'INT64'}],'shape':{'schema':'s','name':'t',"                       \
	"'columns':[{'attnum':1,'name':'id','field':'id'," members "}]}}"
	const char *const cases[][2] = {
	    {"not JSON", "has format 0, not 1"},
	    {"{'format':2}", "has format 2, not 1"},
	    {"{'format':1,'wanted':true}", "\"wanted\" refers to no schema"},
	    {"{'format':1,'log_columns':[{}]}", "log column 0 of a record has no name"},
	    {RECORD_WITH_COLUMN("'kind':'INT64','log':'other','target':'id'"), "has no log column"},
	    {RECORD_WITH_COLUMN("'kind':'INT64','target':'id'"), "has no log column"},
	    {RECORD_WITH_COLUMN("'kind':'INT64','log':'id'"), "no target name"},
	    {RECORD_WITH_COLUMN("'kind':'UNKNOWN','log':'id','target':'id'"), "could not read the schema"}};

	for (int i = 0; i < COUNT_OF(cases); i++)
	{
		Error error = {};

		assert(table_record_parse(cases[i][0], flushed, &error) == nullptr);
		assert(error.kind == ERROR_REPAIR && strstr(error.message, cases[i][1]) != nullptr);
	}
	assert(try_parse_schema(STRING_COLUMN(2, "a") "," ID_COLUMN, "", &(Error){}) == nullptr);
	assert(try_parse_schema(ID_COLUMN, ",'key':[2]", &(Error){}) == nullptr);
}

static int
compare_oid_items(const void *a, const void *b)
{
	int64_t x = json_object_get_int64(*(json_object *const *) a);
	int64_t y = json_object_get_int64(*(json_object *const *) b);

	return (x > y) - (x < y);
}

static void
sort_oids(json_object *object, const char *key)
{
	if (json_get_length(json_get_member(object, key)) > 1)
		json_object_array_sort(json_get_member(object, key), compare_oid_items);
}

static void
assert_log_indexes(const TableRecord *record, const TableSchema *schema)
{
	ARRAY_EACH (const Column, column, schema != nullptr ? schema->columns : nullptr)
		assert_string(table_record_get_log_column(record, column)->name, column->log_name);
}

static void
test_golden_journal()
{
	g_autofree char *contents = nullptr;
	bool is_read = g_file_get_contents(GOLDEN_JOURNAL, &contents, nullptr, nullptr);
	int schema_count = 0;

	assert(is_read);

	g_auto(GStrv) lines = g_strsplit(contents, "\n", -1);

	for (char **line = lines; *line != nullptr; line++)
	{
		g_autoptr(json_object) row = json_tokener_parse(*line);

		if (json_get_string(row, "stem") == nullptr)
			continue;

		g_autoptr(json_object) expected = json_tokener_parse(json_get_string(row, "record"));
		g_autoptr(TableRecord) record = table_record_parse(json_get_string(row, "record"), WATERMARK_NONE, &(Error){});

		assert(record != nullptr);
		sort_oids(expected, "former_leaves");
		sort_oids(expected, "leaves_to_copy");
		sort_oids(json_get_member(expected, "shape"), "leaves");
		sort_oids(json_get_member(expected, "wanted"), "leaves");
		sort_oids(json_get_member(expected, "shown"), "leaves");
		assert_record_json(record, expected);
		assert_log_indexes(record, record->source_schema);
		assert_log_indexes(record, record->replica_schema);
		schema_count += record->source_schema != nullptr;
	}
	assert(schema_count > 0);
}

static void
assert_digests(const Config *config, const TableSettings *settings, const char *selection, const char *layout)
{
	g_autofree char *actual_selection = settings_digest_selection(config, settings);
	g_autofree char *actual_layout = settings_digest_layout(config, settings);

	assert_string(actual_selection, selection);
	assert_string(actual_layout, layout);
}

/* The expected values are those of the first release. */
static void
test_digests()
{
	g_autoptr(GPtrArray) empty = g_ptr_array_new();
	g_autoptr(GPtrArray) included = make_array("id");
	g_autoptr(GPtrArray) excluded = make_array("password");
	g_autoptr(GPtrArray) hashed = make_array("email");
	g_autoptr(GPtrArray) cluster = make_array("id");
	g_autoptr(GPtrArray) labels = make_array(&(Label){"team", "data"});
	Config config = {.hash_key = "secret"};

	g_ptr_array_add(included, "email");
	assert_digests(&config, &(TableSettings){}, "0512062c3404f10b", "45674107648bb9ef");
	assert_digests(&config, &(TableSettings){.exclude_columns = empty, .hash_columns = empty, .labels = empty},
	               "0512062c3404f10b", "45674107648bb9ef");
	assert_digests(&config, &(TableSettings){.freshness = 60, .cluster = empty, .include_columns = empty},
	               "52cea76fce30579a", "81e6776188769a1f");
	config.publication = "shop";
	config.datastream_views = "compatibility";
	assert_digests(&config,
	               &(TableSettings){
	                   .mode = MODE_UPSERT,
	                   .freshness = 60,
	                   .partitioning = {PARTITION_TIME, "created_at", "DAY", .expiry_days = 30, .require_filter = true},
	                   .cluster = cluster,
	                   .labels = labels,
	                   .include_columns = included,
	                   .exclude_columns = excluded,
	                   .hash_columns = hashed},
	               "87b4b6510c456a9d", "b8d4cef24d8cfe41");

	TableRecord record = {.selection_digest = "0512062c3404f10b"};

	assert(settings_match_selection(&(Config){}, &(TableSettings){}, &record));
	assert(!settings_match_selection(&(Config){}, &(TableSettings){.mode = MODE_UPSERT}, &record));
	assert(!settings_match_selection(&config, &(TableSettings){}, &record));
}

static void
test_incompatibilities()
{
#define OLD_COLUMNS ID_COLUMN "," STRING_COLUMN(2, "a")
	g_autoptr(TableSchema) old = parse_schema(OLD_COLUMNS, ",'natts':3,'settled':true,'facts':['e1']");
	const char *const cases[][3] = {
	    {ID_COLUMN, "", nullptr},
	    {ID_COLUMN "," STRING_COLUMN(2, "b") "," STRING_COLUMN(4, "c"), "", nullptr},
	    {ID_COLUMN ",{'attnum':2,'name':'a','field':'a','typid':1043,'kind':'STRING'}", "", nullptr},
	    {OLD_COLUMNS, ",'settled':true,'facts':['e2','e1']", nullptr},
	    {OLD_COLUMNS, ",'settled':true", "an enum, a composite type or its row filter changed"},
	    {OLD_COLUMNS, ",'oid':101", "another table took its name"},
	    {OLD_COLUMNS, ",'key':[2]", "its key changed"},
	    {ID_COLUMN ",{'attnum':2,'name':'a','field':'a','typid':869,'kind':'STRING'}", "", "a column changed its type"},
	    {OLD_COLUMNS "," STRING_COLUMN(3, "b"), "", "a column that was excluded is now selected"},
	    {OLD_COLUMNS "," STRING_COLUMN(4, "b"), ",'storage':'b'", "it gained a column and was rewritten"}};

	for (int i = 0; i < COUNT_OF(cases); i++)
	{
		g_autoptr(TableSchema) new = parse_schema(cases[i][0], cases[i][1]);

		assert_string(table_schema_get_incompatibility(old, new), cases[i][2]);
	}
}

static void
assert_column_names(const TableSchema *schema, int attnum, const char *log_name, const char *target_name)
{
	assert_string(table_schema_find_attnum(schema, attnum)->log_name, log_name);
	assert_string(table_schema_find_attnum(schema, attnum)->target_name, target_name);
}

static bool
has_binding(const TableRecord *record, Oid table)
{
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		for (unsigned i = 0; i < column->bindings->len; i++)
			if (g_array_index(column->bindings, ColumnId, i).table == table)
				return true;
	return false;
}

static void
test_binding()
{
	g_autoptr(TableRecord) record = table_record_new("public", "item");
	g_autoptr(TableSchema) first = bind_schema(record, nullptr, ID_COLUMN "," STRING_COLUMN(2, "a"), "");

	/* A renamed column keeps its log column, so a new column with the old name needs another. */
	g_autoptr(TableSchema) renamed =
	    bind_schema(record, first, ID_COLUMN "," STRING_COLUMN(2, "b") "," STRING_COLUMN(3, "A"), "");

	assert_column_names(renamed, 2, "a", "b");
	assert_column_names(renamed, 3, "A_2", "A");
	assert(table_record_requires_rebuild(record, first, renamed) &&
	       !table_record_requires_rebuild(record, first, first));

	/* A table that replaces it reuses log columns by name. */
	g_autoptr(TableSchema) swapped = bind_schema(record, renamed, ID_COLUMN "," STRING_COLUMN(5, "A"), ",'oid':101");

	assert_column_names(swapped, 5, "A_2", "A");
	assert(record->log_columns->len == 3 && has_binding(record, 100));

	g_autoptr(OidSet) retained = oid_set_new();

	oid_set_add(retained, 101);
	table_record_retain_bindings(record, retained);
	assert(!has_binding(record, 100) && has_binding(record, 101));

	/* Nothing writes to a restricted log column again, and the partitioning column keeps its target name. */
	table_record_get_log_column(record, swapped->columns->pdata[1])->is_restricted = true;
	record->partition_column = g_strdup("A");

	g_autoptr(TableSchema) last = bind_schema(record, swapped, ID_COLUMN "," STRING_COLUMN(5, "c"), ",'oid':101");

	assert_column_names(last, 5, "c", "A");
	assert_log_indexes(record, last);
}

static void
test_table_names()
{
	Config config = {.dataset = "shop", .changes_dataset = "changes"};
	g_autoptr(TableRecord) first = table_record_new("a", "b_c");
	g_autoptr(TableRecord) second = table_record_new("A_b", "c");
	g_autoptr(TableRecord) third = table_record_new("Changes", "t");
	g_autoptr(NameRegistry) empty_registry = name_registry_new(nullptr);

	assert(name_registry_assign(empty_registry, first, &config, &(TableSettings){}));

	g_autoptr(GPtrArray) records = make_array(first);
	g_autoptr(NameRegistry) registry = name_registry_new(records);

	assert(name_registry_assign(registry, second, &config, &(TableSettings){}));
	assert(!name_registry_assign(registry, first, &config, &(TableSettings){}));
	assert_string(first->replica, "a_b_c");
	assert_string(second->base_name, "A_b_c_2");
	assert_string(second->replica, "A_b_c_2");

	/* A replica that moves releases its name, and the table keeps its base name. */
	assert(name_registry_assign(registry, first, &config, &(TableSettings){.dataset = "other", .name = "A_b_c_2"}));
	assert(name_registry_assign(registry, third, &config, &(TableSettings){.name = "a_b_c"}));
	assert_string(first->base_name, "a_b_c");
	assert_string(first->replica, "A_b_c_2");
	assert_string(third->replica, "a_b_c");

	config.dataset = nullptr;
	assert(name_registry_assign(registry, third, &config, &(TableSettings){}));
	assert_string(third->dataset, "Changes_2");
	assert_string(third->replica, "t");
}

static void
test_replica_rules()
{
	g_autoptr(TableSchema) schema = parse_schema(ID_COLUMN "," STRING_COLUMN(2, "a"), ",'name':'it\"em'");
	Error error = {};

	assert(replica_check_settings(&(TableSettings){.mode = MODE_UPSERT, .insert_only = true}, schema, &error));
	assert(!replica_check_settings(&(TableSettings){.mode = MODE_UPSERT}, schema, &error));
	assert_string(error.message, "could not replicate public.it\"em: upsert mode needs complete rows, and an update "
	                             "may omit the column \"a\"");
	assert(strstr(error.hint, "ALTER TABLE \"public\".\"it\"\"em\" REPLICA IDENTITY FULL;") != nullptr);
}

int
main()
{
	test_positions();
	test_oid_sets();
	test_record_keys();
	test_boolean_keys();
	test_invalid_records();
	test_golden_journal();
	test_digests();
	test_incompatibilities();
	test_binding();
	test_table_names();
	test_replica_rules();
	return 0;
}
