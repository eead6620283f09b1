/* COPY's text, pgoutput's messages and the hashing of lines, on input that no healthy server sends. */
#include <stdio.h>

#include "postgres/copy_text.h"
#include "postgres/pgoutput_message.h"
#include "postgres/column_hasher.h"

#define EXPECT(condition) check_condition(condition, #condition, __LINE__)
#define HEAD(op)                                                                                                       \
	"{\"_rel\":7,\"_table\":\"s.t\",\"_op\":\"" op "\",\"_pos\":\"0000000000000001000000000000000100000000\","         \
	"\"_lsn\":\"0/1\",\"_commit_time\":\"2030-01-01 00:00:00.000000Z\""

static int failure_count;

static void
check_condition(bool is_true, const char *text, int line)
{
	if (!is_true)
		fprintf(stderr, "line %d: expected %s\n", line, text);
	failure_count += !is_true;
}

static bool
cell_equals(Cell cell, const char *text)
{
	return cell.state == CELL_TEXT && cell.len == strlen(text) && memcmp(cell.text, text, cell.len) == 0;
}

static bool
can_split_row(const char *row, int count)
{
	g_autofree char *copy = g_strdup(row);
	Cell cells[4];

	return copy_text_split_row(copy, strlen(copy), cells, count);
}

static void
test_copy_text()
{
	char row[] = "a\\tb\\\\\t\\N\t\\\\N\t\t\\b\\f\\n\\r\\vz\n";
	Cell cells[5];

	EXPECT(copy_text_split_row(row, strlen(row), cells, 5));
	EXPECT(cell_equals(cells[0], "a\tb\\") && cells[1].state == CELL_NULL && cell_equals(cells[2], "\\N"));
	EXPECT(cell_equals(cells[3], "") && cell_equals(cells[4], "\b\f\n\r\vz"));
	EXPECT(can_split_row("\n", 0) && can_split_row("\n", 1));
	EXPECT(!can_split_row("a\n", 0) && !can_split_row("a\n", 2) && !can_split_row("a\tb\n", 1) &&
	       !can_split_row("a", 1) && !can_split_row("", 0));
}

static void
test_messages()
{
	static const char update[] = "U\0\0\0\7K\0\2t\0\0\0\1"
	                             "1nN\0\2t\0\0\0\2"
	                             "22u";
	g_auto(PgoutputMessage) message = {};

	EXPECT(pgoutput_message_parse(&message, update, sizeof(update) - 1));
	EXPECT(message.relation == 7 && message.has_old && message.old.count == 2 && message.new.count == 2);
	EXPECT(cell_equals(message.old.cells[0], "1") && message.old.cells[1].state == CELL_NULL);
	EXPECT(cell_equals(message.new.cells[0], "22") && message.new.cells[1].state == CELL_UNCHANGED);
	for (size_t len = 0; len <= sizeof(update); len++)
		EXPECT(pgoutput_message_parse(&message, update, len) == (len == sizeof(update) - 1));
	EXPECT(!pgoutput_message_parse(&message, "T\xff\xff\xff\xff\0", 6));
}

/* Test case 2 of RFC 4231. */
#define CLEARTEXT "\"what do ya want for nothing?\""
#define HASHED "\"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843\""

static void
test_hashing()
{
	static const char schema[] =
	    HEAD("shape") ",\"shape\":{\"oid\":7,\"schema\":\"s\",\"name\":\"t\",\"key\":[1],"
	                  "\"columns\":[{\"attnum\":1,\"name\":\"v\",\"field\":\"v\",\"hashed\":true}]}}\n";
	static const char row[] =
	    HEAD("insert") ",\"_key\":" CLEARTEXT ",\"v\":" CLEARTEXT ",\"doc\":{\"v\": \"stays\"}}\n";
	static const char rejected[] = HEAD("refused") ",\"_key\":" CLEARTEXT ",\"reason\":\"r\"}\n";
	static const char untyped[] = HEAD("insert") ",\"_key\":\"1\",\"v\":1}\n";
	Config config = {.hash_key = "Jefe"};
	g_autoptr(ColumnHasher) hasher = column_hasher_new(&config);
	g_auto(Buffer) out = {};
	Error error;

	EXPECT(!column_hasher_hash_lines(hasher, row, strlen(row), &out, &error));
	EXPECT(column_hasher_hash_lines(hasher, schema, strlen(schema), &out, &error));
	out.len = 0;
	EXPECT(column_hasher_hash_lines(hasher, row, strlen(row), &out, &error));
	EXPECT(column_hasher_hash_lines(hasher, rejected, strlen(rejected), &out, &error));
	EXPECT(string_equal(buffer_text(&out),
	                    HEAD("insert") ",\"_key\":" HASHED ",\"v\":" HASHED ",\"doc\":{\"v\": \"stays\"}}\n" HEAD(
	                        "refused") ",\"_key\":" HASHED ",\"reason\":\"r\"}\n"));
	EXPECT(!column_hasher_hash_lines(hasher, untyped, strlen(untyped), &out, &error));
}

#define SCHEMA_LINE(columns)                                                                                           \
	HEAD("shape") ",\"shape\":{\"oid\":7,\"schema\":\"s\",\"name\":\"t\",\"key\":[1],\"columns\":[" columns "]}}\n"
#define COLUMN(attnum, name, hashed)                                                                                   \
	"{\"attnum\":" #attnum ",\"name\":\"" name "\",\"field\":\"" name "\",\"hashed\":" #hashed "}"

/* The names have one length and one last byte, so only the hash table can tell them apart. */
static void
test_similar_names_and_unmarked_columns()
{
	static const char schema[] = SCHEMA_LINE(COLUMN(1, "av", false) "," COLUMN(2, "bv", true));
	static const char unmarked[] = SCHEMA_LINE(COLUMN(1, "av", false) "," COLUMN(2, "bv", false));
	static const char row[] = HEAD("insert") ",\"av\":" CLEARTEXT ",\"bv\":" CLEARTEXT "}\n";
	g_autoptr(GPtrArray) columns = g_ptr_array_new();
	g_autoptr(GPtrArray) rules = g_ptr_array_new();
	Rule rule = {.table = "s.t", .settings.hash_columns = columns};
	Config config = {.hash_key = "Jefe", .rules = rules};
	g_autoptr(ColumnHasher) hasher = column_hasher_new(&config);
	g_auto(Buffer) out = {};
	Error error;

	g_ptr_array_add(columns, "bv");
	g_ptr_array_add(rules, &rule);
	EXPECT(!column_hasher_hash_lines(hasher, unmarked, strlen(unmarked), &out, &error));
	EXPECT(column_hasher_hash_lines(hasher, schema, strlen(schema), &out, &error));
	out.len = 0;
	EXPECT(column_hasher_hash_lines(hasher, row, strlen(row), &out, &error));
	EXPECT(string_equal(buffer_text(&out), HEAD("insert") ",\"av\":" CLEARTEXT ",\"bv\":" HASHED "}\n"));
}

int
main()
{
	test_copy_text();
	test_messages();
	test_hashing();
	test_similar_names_and_unmarked_columns();
	return failure_count > 0;
}
