/* Which catalog versions stay available to a stream that reconnects. */
#include <assert.h>

#include "postgres/version_history.h"

constexpr Oid TABLE_OID = 100;

static void
add_version(VersionHistory *history, Lsn lsn, int natts)
{
	g_autoptr(CatalogVersion) version = catalog_version_new(natts);

	version_history_add(history, TABLE_OID, lsn, version);
}

/* 0 if there is no version. */
static int
find_natts(VersionHistory *history, Lsn commit_lsn)
{
	g_autoptr(CatalogVersion) version = version_history_find(history, TABLE_OID, commit_lsn);

	return version != nullptr ? version->natts : 0;
}

int
main()
{
	VersionHistory *history = version_history_new();

	add_version(history, 100, 1);
	add_version(history, 200, 2);
	version_history_confirm(history, 150);
	assert(find_natts(history, 250) == 2);
	add_version(history, 300, 3);
	assert(find_natts(history, 150) == 1);

	version_history_confirm(history, 250);
	add_version(history, 400, 4);
	assert(find_natts(history, 250) == 2);
	assert(find_natts(history, 150) == 0);
	version_history_free(history);
}
