#include "settings.h"

const OutputSetting output_settings[] = {
    {"DateStyle", "ISO,YMD"},      {"IntervalStyle", "iso_8601"},    {"TimeZone", "UTC"},
    {"extra_float_digits", "1"},   {"bytea_output", "hex"},          {"lc_monetary", "C"},
    {"search_path", "pg_catalog"}, {"quote_all_identifiers", "off"}, {nullptr, nullptr},
};
