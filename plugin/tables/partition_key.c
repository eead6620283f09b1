#include "compat.h"

#include "utils/lsyscache.h"

#include "tables/catalog.h"
#include "tables/partition_key.h"

/* A partition's attribute numbers can differ from the table's, so the columns are matched by name. */
static Bitmapset *
read_leaf_key(Oid table, Relation leaf)
{
	Bitmapset *leaf_key = catalog_get_key(leaf);
	Bitmapset *key = nullptr;

	for (int attnum = -1; (attnum = bms_next_member(leaf_key, attnum)) >= 0;)
		key =
		    bms_add_member(key, get_attnum(table, NameStr(TupleDescAttr(RelationGetDescr(leaf), attnum - 1)->attname)));
	return key;
}

Bitmapset *
partition_key_read(Oid table, const List *leaves)
{
	Bitmapset *shared_key = nullptr;

	for (int i = 0; i < list_length(leaves); i++)
	{
		Relation leaf = catalog_open_relation(list_nth_oid(leaves, i));
		Bitmapset *key = read_leaf_key(table, leaf);
		bool has_full_identity = leaf->rd_rel->relreplident == REPLICA_IDENTITY_FULL;

		RelationClose(leaf);
		if (key ? shared_key && !bms_equal(key, shared_key) : has_full_identity)
			return nullptr;
		shared_key = shared_key ? shared_key : key;
	}
	return shared_key;
}
