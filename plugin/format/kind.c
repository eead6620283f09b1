#include "kind.h"

#include <string.h>

static const struct
{
	const char *name;
	const char *legacy_name;
} kinds[] = {
    [KIND_BOOL] = {"BOOL", "BOOLEAN"},
    [KIND_INT64] = {"INT64", "INTEGER"},
    [KIND_FLOAT64] = {"FLOAT64", "FLOAT"},
    [KIND_NUMERIC] = {"NUMERIC", nullptr},
    [KIND_BIGNUMERIC] = {"BIGNUMERIC", nullptr},
    [KIND_STRING] = {"STRING", nullptr},
    [KIND_BYTES] = {"BYTES", nullptr},
    [KIND_DATE] = {"DATE", nullptr},
    [KIND_TIME] = {"TIME", nullptr},
    [KIND_DATETIME] = {"DATETIME", nullptr},
    [KIND_TIMESTAMP] = {"TIMESTAMP", nullptr},
    [KIND_JSON] = {"JSON", nullptr},
    [KIND_INTERVAL] = {"INTERVAL", nullptr},
    [KIND_GEOGRAPHY] = {"GEOGRAPHY", nullptr},
    [KIND_DATE_RANGE] = {"RANGE<DATE>", nullptr},
    [KIND_DATETIME_RANGE] = {"RANGE<DATETIME>", nullptr},
    [KIND_TIMESTAMP_RANGE] = {"RANGE<TIMESTAMP>", nullptr},
};

const char *
kind_get_name(ValueKind kind)
{
	return kinds[kind].name;
}

bool
kind_from_name(const char *name, ValueKind *kind)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		if (strcmp(name, kinds[i].name) == 0 || (kinds[i].legacy_name && strcmp(name, kinds[i].legacy_name) == 0))
		{
			*kind = (ValueKind) i;
			return true;
		}
	return false;
}
