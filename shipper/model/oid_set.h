/* A set of OIDs. */
#pragma once

#include "common/json.h"
#include "common/lsn.h"

/* An ascending array of Oid; release it with g_array_unref. Functions that only read it take NULL as empty. */
typedef GArray OidSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OidSet, g_array_unref)

/* The set must not change inside the loop. */
#define OID_SET_EACH(oid, set)                                                                                         \
	for (Oid oid, oid##_index = 0;                                                                                     \
	     oid##_index < oid_set_get_size(set) && ((oid) = g_array_index(set, Oid, oid##_index), true); oid##_index++)

static inline unsigned
oid_set_get_size(const OidSet *set)
{
	return set != nullptr ? set->len : 0;
}

OidSet *oid_set_new();
OidSet *oid_set_copy(const OidSet *set);
bool oid_set_add(OidSet *set, Oid oid); /* returns whether it was absent */
void oid_set_remove(OidSet *set, Oid oid);
bool oid_set_contains(const OidSet *set, Oid oid);
bool oid_set_equal(const OidSet *a, const OidSet *b);

/* The member is an array of numbers or of decimal strings, in any order; it is written as strings. */
OidSet *oid_set_from_json(json_object *object, const char *name);
void oid_set_to_json(json_object *object, const char *name, const OidSet *set);
