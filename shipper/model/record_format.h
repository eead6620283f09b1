/* Journal record format 1: a TableRecord as JSON. The keys are stored in users' journals, and never change. */
#pragma once

#include "model/table_record.h"

/* The format stores only whether unmerged changes exist; they are restored as lying just below flushed. */
[[nodiscard]] TableRecord *table_record_parse(const char *json, Watermark flushed, Error *error);
json_object *table_record_to_json(const TableRecord *record);
