/* The keys of the rows that a subset copy replaces. Immutable once it is sorted, and reference-counted. */
#pragma once

#include "common/memory.h"

typedef struct KeySet
{
	char *table;           /* in the changes dataset; its column k has the keys */
	GArray *digests;       /* of int64_t: dead_letter_hash_key of each distinct key */
	bool has_foreign_rows; /* that table also lists rows of the replica that wal2bq did not write */
} KeySet;

KeySet *key_set_new(const char *table);

/* These two take NULL. */
KeySet *key_set_ref(KeySet *keys);
void key_set_unref(KeySet *keys);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeySet, key_set_unref)

/* Call key_set_sort after the last. */
void key_set_add(KeySet *keys, const char *key, size_t length);
void key_set_sort(KeySet *keys);

bool key_set_has_digest(const KeySet *keys, int64_t digest);

/* Also true for a row of a keyless child whose _key is in the set without its position, and for a digest collision. */
bool key_set_may_contain(const KeySet *keys, const char *key, size_t length);
