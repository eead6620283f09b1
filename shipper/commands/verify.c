/* wal2bq verify */
#include <stdio.h>

#include "commands/commands.h"
#include "commands/repair.h"
#include "common/units.h"
#include "destination/resource.h"
#include "verify/verify.h"

static const char *const outcome_names[] = {[OUTCOME_EQUAL] = "equal",
                                            [OUTCOME_DIFFERENT] = "different",
                                            [OUTCOME_NOT_CURRENT] = "not_current",
                                            [OUTCOME_FAILED] = "failed"};

static bool
was_compared(const VerifyResult *result)
{
	return result->outcome == OUTCOME_EQUAL || result->outcome == OUTCOME_DIFFERENT;
}

static void
add_row_count(Buffer *out, int64_t count, const char *prefix, const char *suffix)
{
	buffer_printf(out, "%s%s row%s%s", prefix, format_count(count).text, count == 1 ? "" : "s", suffix);
}

static void
add_comparison(Buffer *out, const VerifyResult *result)
{
	int64_t unlisted_count = verify_result_count_differences(result);

	add_row_count(out, result->row_count, result->outcome == OUTCOME_EQUAL ? "equal, " : "DIFFERENT, ", "");
	for (int kind = 0; kind < DIFFERENCE_KIND_COUNT; kind++)
		if (result->difference_counts[kind] > 0)
			buffer_printf(out, ", %s %s", format_count(result->difference_counts[kind]).text,
			              difference_kind_names[kind]);
	if (result->dead_letter_count > 0)
		buffer_printf(out, " (dead letters: %s)", format_count(result->dead_letter_count).text);
	if (result->repaired_row_count > 0)
		add_row_count(out, result->repaired_row_count, "; repaired ", "");
	if (result->expired_row_count > 0)
		add_row_count(out, result->expired_row_count, "; left out ", " in expiring partitions");
	if (result->skipped_key_count > 0)
		add_row_count(out, result->skipped_key_count, "; left out ", " written during the check");
	if (result->is_log_only)
		buffer_add_text(out, "; compared with its log, since the replica was truncated or replaced during the check");
	buffer_add_char(out, '\n');
	JSON_ARRAY_EACH (row, result->differences)
	{
		buffer_printf(out, "  %-8s ", json_get_string(row, "kind"));
		log_add_printable(out, json_get_string(row, "k") ?: "(no _key)", "\\n");
		if (json_get_integer(row, "n") > 1)
			add_row_count(out, json_get_integer(row, "n"), " (", ")");
		buffer_add_text(out, json_get_string(row, "reason") ? "  a dead letter: " : "");
		log_add_printable(out, json_get_string(row, "reason") ?: "", " ");
		buffer_add_char(out, '\n');
		unlisted_count -= json_get_integer(row, "n");
	}
	if (unlisted_count > 0)
		buffer_printf(out, "  and %s more\n", format_count(unlisted_count).text);
}

static void
print_text(const GPtrArray *results, unsigned equal_count)
{
	g_auto(Buffer) out = {};

	ARRAY_EACH (const VerifyResult, result, results)
	{
		log_add_printable(&out, result->table, "\\n");
		buffer_add_text(&out, ": ");
		if (was_compared(result))
		{
			add_comparison(&out, result);
			continue;
		}
		buffer_add_text(&out, result->outcome == OUTCOME_FAILED ? "NOT COMPARED: " : "NOT CURRENT: ");
		log_add_printable(&out, result->detail, " ");
		buffer_add_char(&out, '\n');
	}
	printf("%sTables equal: %u of %u\n", buffer_text(&out), equal_count, results->len);
}

static void
put_comparison(json_object *table, const VerifyResult *result)
{
	json_put_integer(table, "rows", result->row_count);
	for (int kind = 0; kind < DIFFERENCE_KIND_COUNT; kind++)
		json_put_integer(table, difference_kind_names[kind], result->difference_counts[kind]);
	json_put_integer(table, "dead_letters", result->dead_letter_count);
	json_put_integer(table, "repaired", result->repaired_row_count);
	json_put_integer(table, "expired", result->expired_row_count);
	json_put_integer(table, "left_out", result->skipped_key_count);
	json_put_boolean(table, "log_only", result->is_log_only);

	json_object *differences = json_put(table, "differences", json_object_new_array());

	JSON_ARRAY_EACH (row, result->differences)
	{
		json_object *item = json_push(differences, json_object_new_object());

		json_put_string(item, "kind", json_get_string(row, "kind"));
		json_put(item, "key", json_object_get(json_get_member(row, "k")));
		json_put_integer(item, "rows", json_get_integer(row, "n"));
		json_put_string(item, "dead_letter", json_get_string(row, "reason"));
	}
}

static void
print_json(const GPtrArray *results, unsigned equal_count)
{
	g_autoptr(json_object) report = json_object_new_object();

	json_put_boolean(report, "equal", equal_count == results->len);

	json_object *tables = json_put(report, "tables", json_object_new_array());

	ARRAY_EACH (const VerifyResult, result, results)
	{
		json_object *table = json_push(tables, json_object_new_object());

		json_put_string(table, "table", result->table);
		json_put_string(table, "result", outcome_names[result->outcome]);
		json_put_string(table, "detail", result->detail);
		json_put_integer(table, "bytes_billed", result->bytes_billed);
		if (was_compared(result))
			put_comparison(table, result);
	}
	puts(json_dump_pretty(report));
}

int
command_verify(const Config *config)
{
	Error error = {};
	int exit_code = EXIT_SUCCESS;
	g_autoptr(GPtrArray) results =
	    config->repair ? repair_tables(config, nullptr, &exit_code) : verify_tables(config, &(VerifyOptions){}, &error);
	unsigned equal_count = 0;

	if (results == nullptr)
		return config->repair ? exit_code : command_report_error(&error);
	ARRAY_EACH (const VerifyResult, result, results)
		equal_count += result->outcome == OUTCOME_EQUAL;
	(config->json ? print_json : print_text)(results, equal_count);
	return equal_count == results->len ? EXIT_SUCCESS : EXIT_NOT_CURRENT;
}
