#include "model/oid_set.h"

OidSet *
oid_set_new()
{
	return g_array_new(false, false, sizeof(Oid));
}

OidSet *
oid_set_copy(const OidSet *set)
{
	return set != nullptr ? g_array_append_vals(oid_set_new(), set->data, set->len) : oid_set_new();
}

/* Sets *index to the index that oid has, or would have after its insertion. */
static bool
find_oid(const OidSet *set, Oid oid, unsigned *index)
{
	unsigned low = 0;

	for (unsigned high = oid_set_get_size(set); low < high;)
	{
		unsigned middle = low + (high - low) / 2;

		if (g_array_index(set, Oid, middle) < oid)
			low = middle + 1;
		else
			high = middle;
	}
	*index = low;
	return low < oid_set_get_size(set) && g_array_index(set, Oid, low) == oid;
}

bool
oid_set_add(OidSet *set, Oid oid)
{
	unsigned index;

	if (find_oid(set, oid, &index))
		return false;
	g_array_insert_val(set, index, oid);
	return true;
}

void
oid_set_remove(OidSet *set, Oid oid)
{
	unsigned index;

	if (find_oid(set, oid, &index))
		g_array_remove_index(set, index);
}

bool
oid_set_contains(const OidSet *set, Oid oid)
{
	return find_oid(set, oid, &(unsigned){});
}

bool
oid_set_equal(const OidSet *a, const OidSet *b)
{
	unsigned size = oid_set_get_size(a);

	return size == oid_set_get_size(b) && (size == 0 || memcmp(a->data, b->data, size * sizeof(Oid)) == 0);
}

OidSet *
oid_set_from_json(json_object *object, const char *name)
{
	OidSet *set = oid_set_new();

	JSON_ARRAY_EACH (item, json_get_member(object, name))
		oid_set_add(set, (Oid) json_object_get_int64(item));
	return set;
}

void
oid_set_to_json(json_object *object, const char *name, const OidSet *set)
{
	json_object *array = json_put(object, name, json_object_new_array());

	OID_SET_EACH (oid, set)
	{
		g_autofree char *digits = g_strdup_printf("%u", oid);

		json_push(array, json_object_new_string(digits));
	}
}
