/*
 * A regclass, any other reg* type and an aclitem store an OID and print the object's name. A rename or a drop therefore
 * changes the text of a row, and possibly its _key, with no change to that row. pgoutput sends only the text, so rows
 * cannot be matched by the OID; instead the table is copied again when the names that it could print have changed.
 */
#pragma once

#include "postgres/catalog.h"

/* Sets catalog->object_names, if catalog->dependencies has such a type. */
[[nodiscard]] bool object_names_read(Catalog *catalog, Connection *connection, Error *error);

/* Sets the table's object_names_digest and the two members after it. */
void object_names_describe_table(const Catalog *catalog, SelectedTable *table);

/* Adds the digest of every name to fingerprint, once a catalog read has found such a type. */
[[nodiscard]] bool object_names_add_to_fingerprint(Session *session, uint64_t *fingerprint, Error *error);
