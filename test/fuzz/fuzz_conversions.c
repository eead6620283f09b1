/* The conversions of type overrides, on any text. Each appends something unless the value is unrepresentable. */
#include "fuzz.h"

#include "conversion/conversion.h"
#include "format/utf8.h"

static const char source_types[] =
    "[{\"oid\":1700,\"output\":\"numeric_out\"},{\"oid\":1114,\"output\":\"timestamp_out\"},"
    "{\"oid\":1186,\"output\":\"interval_out\"},{\"oid\":3912,\"output\":\"range_out\"},"
    "{\"oid\":3910,\"output\":\"range_out\"},{\"oid\":114,\"output\":\"json_out\"},"
    "{\"oid\":20000,\"output\":\"geometry_out\"},{\"oid\":20001,\"output\":\"array_out\",\"element\":1700},"
    "{\"oid\":20002,\"output\":\"record_out\",\"attributes\":[{\"name\":\"a\",\"typid\":20001},"
    "{\"name\":\"b\",\"typid\":114}]}]";

static const struct
{
	const char *target;
	uint32_t oid;
} overrides[] = {{"FLOAT64", 20001}, {"TIMESTAMP", 1114},  {"INTERVAL", 1186}, {"RANGE", 3912},
                 {"RANGE", 3910},    {"GEOGRAPHY", 20000}, {"JSON", 20002}};

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static Conversion *conversions[COUNT_OF(overrides)];

	for (int i = 0; i < COUNT_OF(overrides) && utf8_is_valid((const char *) data, size); i++)
	{
		g_autoptr(json_object) json = conversions[i] == nullptr ? json_tokener_parse(source_types) : nullptr;
		g_auto(Buffer) out = {};

		conversions[i] = conversions[i] ?: conversion_new(overrides[i].target, json, overrides[i].oid);
		if (conversion_add_value(conversions[i], &out, (const char *) data, size) != ENCODE_UNREPRESENTABLE)
			assert(out.len > 0);
	}
	return 0;
}
