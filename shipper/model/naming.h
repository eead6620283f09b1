/* Names in BigQuery. Each is chosen once and stored in the record, so that a later table or column cannot move it. */
#pragma once

#include "model/table_record.h"

/*
 * Gives each column of schema a log column, adding the missing ones to the record, and a target name. The caller must
 * hold the sole reference to schema, which must not have been bound before. previous may be NULL.
 */
void table_record_bind_schema(TableRecord *record, TableSchema *schema, const TableSchema *previous);

/* Appends a log column for the column, with a unique name and no bindings. */
LogColumn *table_record_create_log_column(TableRecord *record, const Column *column);

/* Removes the bindings of all other tables. tables may be NULL. */
void table_record_retain_bindings(TableRecord *record, const OidSet *tables);

/* The base names and replica names that one slot's records use. */
typedef GHashTable NameRegistry;

NameRegistry *name_registry_new(const GPtrArray *records);
void name_registry_free(NameRegistry *registry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NameRegistry, name_registry_free)

/* Sets the record's BigQuery names from the settings, and registers them. Returns whether the replica's name is new. */
bool name_registry_assign(NameRegistry *registry, TableRecord *record, const Config *config,
                          const TableSettings *settings);

/* A hash table key for a source table. Unlike "schema.name", it is unambiguous. The caller frees it. */
char *table_name_to_key(const char *schema, const char *name);

/* The name of a table's "log", "live", "history" or "mark" object in the changes dataset. The caller frees it. */
char *table_get_object_name(const char *base_name, const char *suffix);
