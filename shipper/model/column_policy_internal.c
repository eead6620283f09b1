#include "model/column_policy_internal.h"

#include "model/naming.h"

ColumnPolicy *
column_policy_new(const Config *config, PolicyLock lock)
{
	ColumnPolicy *policy = g_new(ColumnPolicy, 1);

	*policy = (ColumnPolicy){.config = config,
	                         .lock = lock,
	                         .by_oid = table_histories_new(),
	                         .by_name = table_histories_new(),
	                         .changed_oids = g_array_new(false, false, sizeof(Oid))};
	ARRAY_EACH (const Rule, rule, config->rules)
		policy->is_enabled |= rule_withholds_data(rule);
	return policy;
}

void
column_policy_free(ColumnPolicy *policy)
{
	if (policy == nullptr)
		return;
	g_hash_table_unref(policy->by_oid);
	g_hash_table_unref(policy->by_name);
	g_array_unref(policy->changed_oids);
	g_clear_pointer(&policy->previous_rules, g_ptr_array_unref);
	g_free(policy);
}

TableHistory *
column_policy_find_relation(const LockedPolicy *policy, Oid oid)
{
	return g_hash_table_lookup(policy->by_oid, format_key(oid).text);
}

TableHistory *
column_policy_find_name(const LockedPolicy *policy, const char *schema, const char *name)
{
	g_autofree char *key = table_name_to_key(schema, name);

	return g_hash_table_lookup(policy->by_name, key);
}

TableHistory *
column_policy_ensure_name(LockedPolicy *policy, const char *schema, const char *name)
{
	g_autofree char *key = table_name_to_key(schema, name);

	return table_histories_ensure(policy->by_name, key);
}
