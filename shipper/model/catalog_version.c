#include "model/catalog_version.h"

CatalogVersion *
catalog_version_new(int natts)
{
	CatalogVersion *version = g_new(CatalogVersion, 1);

	*version = (CatalogVersion){.natts = natts,
	                            .attributes = g_array_new(false, false, sizeof(AttributeVersion)),
	                            .leaves = g_array_new(false, false, sizeof(LeafVersion)),
	                            .reference_count = 1};
	return version;
}

CatalogVersion *
catalog_version_ref(const CatalogVersion *version)
{
	CatalogVersion *reference = (CatalogVersion *) version;

	if (reference != nullptr)
		reference->reference_count++;
	return reference;
}

void
catalog_version_unref(CatalogVersion *version)
{
	if (version == nullptr || --version->reference_count > 0)
		return;
	g_array_unref(version->attributes);
	g_array_unref(version->leaves);
	g_free(version);
}

void
catalog_version_assign(CatalogVersion **target, const CatalogVersion *version)
{
	CatalogVersion *previous = *target;

	*target = catalog_version_ref(version);
	catalog_version_unref(previous);
}

static int
compare_attributes(const void *a, const void *b)
{
	int x = ((const AttributeVersion *) a)->attnum;
	int y = ((const AttributeVersion *) b)->attnum;

	return (x > y) - (x < y);
}

static int
compare_leaves(const void *a, const void *b)
{
	Oid x = ((const LeafVersion *) a)->oid;
	Oid y = ((const LeafVersion *) b)->oid;

	return (x > y) - (x < y);
}

void
catalog_version_sort(CatalogVersion *version)
{
	g_array_sort(version->attributes, compare_attributes);
	g_array_sort(version->leaves, compare_leaves);
}

/* An attribute or a leaf is stored as an array of integers, since a table can have thousands. */
static int64_t
get_element(json_object *array, int index)
{
	return json_object_get_int64(json_get_item(array, index));
}

static void
push_elements(json_object *parent, const int64_t *elements, int count)
{
	json_object *array = json_push(parent, json_object_new_array_ext(count));

	for (int i = 0; i < count; i++)
		json_push(array, json_object_new_int64(elements[i]));
}

CatalogVersion *
catalog_version_from_json(json_object *object, const char *name)
{
	json_object *json = json_get_member(object, name);

	if (json == nullptr)
		return nullptr;

	CatalogVersion *version = catalog_version_new((int) json_get_integer(json, "natts"));

	version->key_oid = (Oid) json_get_integer(json, "key");
	version->has_column_list = json_get_boolean(json, "column_list");
	version->is_truncate_published = json_get_boolean(json, "truncate");
	version->has_via_root_option = json_get_boolean(json, "via_root_option");
	version->ancestry_digest = (uint32_t) json_get_integer(json, "ancestry");
	version->is_via_root = json_get_boolean(json, "via_root");
	version->is_routable = json_get_boolean(json, "routable");
	version->publication_xmin = (uint32_t) json_get_integer(json, "publication_xmin");
	JSON_ARRAY_EACH (item, json_get_member(json, "attributes"))
	{
		AttributeVersion attribute = {(int) get_element(item, 0), (uint32_t) get_element(item, 1),
		                              (Oid) get_element(item, 2), (int) get_element(item, 3),
		                              get_element(item, 4) != 0};

		g_array_append_val(version->attributes, attribute);
	}
	JSON_ARRAY_EACH (item, json_get_member(json, "leaves"))
	{
		LeafVersion leaf = {(Oid) get_element(item, 0), (uint32_t) get_element(item, 1), (Oid) get_element(item, 2),
		                    get_element(item, 3) != 0,  (uint32_t) get_element(item, 4), get_element(item, 5) != 0,
		                    get_element(item, 6) != 0,  get_element(item, 7) != 0};

		g_array_append_val(version->leaves, leaf);
	}
	catalog_version_sort(version);
	return version;
}

void
catalog_version_to_json(json_object *object, const char *name, const CatalogVersion *version)
{
	if (version == nullptr)
		return;

	json_object *json = json_put(object, name, json_object_new_object());
	json_object *attributes = json_put(json, "attributes", json_object_new_array());
	json_object *leaves = json_put(json, "leaves", json_object_new_array());

	json_put_integer(json, "natts", version->natts);
	json_put_integer(json, "key", version->key_oid);
	json_put_boolean(json, "column_list", version->has_column_list);
	json_put_boolean(json, "truncate", version->is_truncate_published);
	json_put_boolean(json, "via_root_option", version->has_via_root_option);
	json_put_integer(json, "ancestry", version->ancestry_digest);
	json_put_boolean(json, "via_root", version->is_via_root);
	json_put_boolean(json, "routable", version->is_routable);
	json_put_integer(json, "publication_xmin", version->publication_xmin);
	for (unsigned i = 0; i < version->attributes->len; i++)
	{
		AttributeVersion attribute = g_array_index(version->attributes, AttributeVersion, i);
		int64_t elements[] = {attribute.attnum, attribute.xmin, attribute.type, attribute.length,
		                      attribute.is_published};

		push_elements(attributes, elements, COUNT_OF(elements));
	}
	for (unsigned i = 0; i < version->leaves->len; i++)
	{
		LeafVersion leaf = g_array_index(version->leaves, LeafVersion, i);
		int64_t elements[] = {leaf.oid,
		                      leaf.filenode,
		                      leaf.toast_oid,
		                      leaf.can_be_unlogged,
		                      leaf.membership,
		                      leaf.is_default,
		                      leaf.is_created_as_partition,
		                      leaf.has_generated_column};

		push_elements(leaves, elements, COUNT_OF(elements));
	}
}

const AttributeVersion *
catalog_version_find_attribute(const CatalogVersion *version, int attnum)
{
	const GArray *attributes = version->attributes;

	return attributes->len == 0 ? nullptr
	                            : bsearch(&(AttributeVersion){attnum}, attributes->data, attributes->len,
	                                      sizeof(AttributeVersion), compare_attributes);
}

const LeafVersion *
catalog_version_find_leaf(const CatalogVersion *version, Oid oid)
{
	const GArray *leaves = version->leaves;

	return leaves->len == 0
	           ? nullptr
	           : bsearch(&(LeafVersion){oid}, leaves->data, leaves->len, sizeof(LeafVersion), compare_leaves);
}

static bool
are_attributes_equal(AttributeVersion a, AttributeVersion b)
{
	return a.attnum == b.attnum && a.xmin == b.xmin && a.type == b.type && a.is_published == b.is_published;
}

static bool
are_leaves_equal(LeafVersion a, LeafVersion b)
{
	return a.oid == b.oid && a.filenode == b.filenode && a.toast_oid == b.toast_oid &&
	       a.can_be_unlogged == b.can_be_unlogged && a.membership == b.membership &&
	       a.has_generated_column == b.has_generated_column;
}

bool
catalog_version_has_same_attributes(const CatalogVersion *a, const CatalogVersion *b)
{
	if (a->natts != b->natts || a->attributes->len != b->attributes->len)
		return false;
	for (unsigned i = 0; i < a->attributes->len; i++)
		if (!are_attributes_equal(g_array_index(a->attributes, AttributeVersion, i),
		                          g_array_index(b->attributes, AttributeVersion, i)))
			return false;
	return true;
}

bool
catalog_version_equal(const CatalogVersion *a, const CatalogVersion *b)
{
	if (a == b || a == nullptr || b == nullptr)
		return a == b;
	if (a->key_oid != b->key_oid || a->has_column_list != b->has_column_list ||
	    a->is_truncate_published != b->is_truncate_published || a->is_via_root != b->is_via_root ||
	    a->has_via_root_option != b->has_via_root_option || a->ancestry_digest != b->ancestry_digest ||
	    a->publication_xmin != b->publication_xmin || a->leaves->len != b->leaves->len)
		return false;
	for (unsigned i = 0; i < a->leaves->len; i++)
		if (!are_leaves_equal(g_array_index(a->leaves, LeafVersion, i), g_array_index(b->leaves, LeafVersion, i)))
			return false;
	return catalog_version_has_same_attributes(a, b);
}

bool
catalog_version_has_new_files(const CatalogVersion *old, const CatalogVersion *new)
{
	for (unsigned i = 0; i < old->leaves->len; i++)
	{
		const LeafVersion *old_leaf = &g_array_index(old->leaves, LeafVersion, i);
		const LeafVersion *new_leaf = catalog_version_find_leaf(new, old_leaf->oid);

		if (new_leaf != nullptr && new_leaf->filenode != old_leaf->filenode)
			return true;
	}
	return false;
}

/* A dropped column does not count, since no rewrite of it affects the others. */
static bool
has_altered_attribute(const CatalogVersion *old, const CatalogVersion *new)
{
	for (unsigned i = 0; i < new->attributes->len; i++)
	{
		const AttributeVersion *attribute = &g_array_index(new->attributes, AttributeVersion, i);
		const AttributeVersion *previous = catalog_version_find_attribute(old, attribute->attnum);

		if (previous == nullptr || previous->xmin != attribute->xmin)
			return true;
	}
	return false;
}

static bool
has_unaltered_attribute(const CatalogVersion *old, const CatalogVersion *new)
{
	for (unsigned i = 0; i < new->attributes->len; i++)
	{
		const AttributeVersion *attribute = &g_array_index(new->attributes, AttributeVersion, i);
		const AttributeVersion *previous = catalog_version_find_attribute(old, attribute->attnum);

		if (previous != nullptr && previous->xmin == attribute->xmin)
			return true;
	}
	return false;
}

/*
 * ATTACH and DETACH update every column of the partition. The stream cannot show this instead: it names no partition
 * for a TRUNCATE, or for a row that the root's filter omits. An option that was set and reset is a gap by itself.
 */
bool
catalog_version_may_have_had_root(const CatalogVersion *old, const CatalogVersion *new)
{
	return (old->has_via_root_option || new->has_via_root_option) &&
	       (old->ancestry_digest != new->ancestry_digest ||
	        (old->attributes->len > 0 && !has_unaltered_attribute(old, new)));
}

/*
 * TRUNCATE is in the stream, and VACUUM FULL, CLUSTER, SET TABLESPACE and pg_repack change no value. The other causes
 * of a new relfilenode are ALTER TABLE's rewrites: those for a column update its row of pg_attribute, and those for
 * SET UNLOGGED and SET LOGGED leave no trace but a new TOAST table.
 */
const char *
catalog_version_get_leaf_change(const CatalogVersion *old, const CatalogVersion *new, Oid leaf)
{
	const LeafVersion *old_leaf = catalog_version_find_leaf(old, leaf);
	const LeafVersion *new_leaf = catalog_version_find_leaf(new, leaf);

	if (old_leaf == nullptr || new_leaf == nullptr || old_leaf->filenode == new_leaf->filenode)
		return nullptr;
	if (!old->is_truncate_published || !new->is_truncate_published)
		return "it may have been truncated, and its publication omits TRUNCATE";
	if (old_leaf->toast_oid != 0 && old_leaf->toast_oid == new_leaf->toast_oid)
		return nullptr;
	if (has_altered_attribute(old, new))
		return "it was rewritten and a column was altered, so its values may have changed";
	if (old_leaf->has_generated_column || new_leaf->has_generated_column)
		return "a partition or child was rewritten, and may have another generation expression";
	if (old_leaf->can_be_unlogged || new_leaf->can_be_unlogged)
		return "it was rewritten, and may have been unlogged meanwhile";
	return nullptr;
}
