#include "verify/verify_result.h"

const char *const difference_kind_names[DIFFERENCE_KIND_COUNT] = {"changed", "missing", "extra"};

VerifyResult *
verify_result_new(const char *schema, const char *name)
{
	VerifyResult *result = g_new0(VerifyResult, 1);

	result->table = g_strdup_printf("%s.%s", schema, name);
	return result;
}

void
verify_result_free(void *item)
{
	VerifyResult *result = item;

	if (result == nullptr)
		return;
	json_object_put(result->differences);
	g_free(result->table);
	g_free(result->base_name);
	g_free(result->difference_table);
	g_free(result->detail);
	g_free(result);
}

int64_t
verify_result_count_differences(const VerifyResult *result)
{
	int64_t total = 0;

	for (int kind = 0; kind < DIFFERENCE_KIND_COUNT; kind++)
		total += result->difference_counts[kind];
	return total;
}

void
verify_result_set(VerifyResult *result, VerifyOutcome outcome, const char *detail)
{
	result->outcome = outcome;
	string_assign(&result->detail, detail);
}

void
verify_result_set_error(VerifyResult *result, VerifyOutcome outcome, const Error *error)
{
	g_autofree char *detail = g_strconcat(error->message, error->hint[0] ? ". " : "", error->hint, nullptr);

	verify_result_set(result, outcome, detail);
}
