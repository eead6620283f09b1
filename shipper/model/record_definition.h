/*
 * A record's definition is its format and the members of its JSON that are arrays or objects: its columns, schemas and
 * history. They are nearly all of its size and rarely change, so a journal row omits them while an earlier row has
 * them.
 */
#pragma once

#include "common/json.h"

/* JSON text has this only if it includes the definition. */
#define RECORD_DEFINITION_MARKER "\"log_columns\":"

/* A new object with the members of record that belong to the definition, or with the others. */
json_object *record_definition_select(json_object *record, bool is_definition);

/* Adds the definition of complete_record to record, which lacks one. */
void record_definition_restore(json_object *record, json_object *complete_record);
