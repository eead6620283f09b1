#include "compat.h"

#include "access/xact.h"
#include "utils/guc.h"

#include "format/settings.h"
#include "values/guc_overrides.h"

static void
set_guc(const char *name, const char *value, GucAction action)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, action, true, 0, false);
}

/*
 * In a SQL function, each value is saved on the GUC stack, so an error restores it too. A walsender starts outside any
 * transaction and has no such stack: if its stream ends in an error, the connection keeps the overrides.
 */
GucOverrides
guc_overrides_apply(void)
{
	GucOverrides overrides = {.nest_level = IsTransactionState() ? NewGUCNestLevel() : 0};

	for (const OutputSetting *setting = output_settings; setting->name; setting++)
	{
		if (overrides.nest_level == 0)
			overrides.previous_values =
			    lappend(overrides.previous_values, pstrdup(GetConfigOption(setting->name, false, false)));
		set_guc(setting->name, setting->value, overrides.nest_level > 0 ? GUC_ACTION_SAVE : GUC_ACTION_SET);
	}
	return overrides;
}

void
guc_overrides_restore(const GucOverrides *overrides)
{
	if (overrides->nest_level > 0)
		AtEOXact_GUC(true, overrides->nest_level);
	for (int i = 0; i < list_length(overrides->previous_values); i++)
		set_guc(output_settings[i].name, list_nth(overrides->previous_values, i), GUC_ACTION_SET);
}
