#include "postgres/commit_visibility.h"

#include "common/clock.h"
#include "postgres/catalog_reader.h"

constexpr double WAIT_TIMEOUT_SECONDS = 3;

void
visible_commits_clear(VisibleCommits *visible)
{
	g_clear_pointer(&visible->running_xids, g_array_unref);
	*visible = (VisibleCommits){};
}

bool
visible_commits_read(Source *source, VisibleCommits *visible, Error *error)
{
	g_autoptr(PGresult) result = session_query(source, "read the WAL position",
	                                           CURRENT_LSN_SQL ", pg_current_snapshot() AS snapshot", nullptr, error);

	if (result == nullptr)
		return false;

	/* The text is xmin:xmax:xip,xip, and each number has the epoch in its upper half. */
	g_auto(GStrv) xids = g_strsplit_set(result_get_string(result, 0, "snapshot"), ":,", -1);

	visible_commits_clear(visible);
	*visible = (VisibleCommits){result_get_lsn(result, 0, "lsn"), (uint32_t) g_ascii_strtoull(xids[1], nullptr, 10),
	                            g_array_new(false, false, sizeof(uint32_t))};
	for (char **xid = xids + 2; *xid != nullptr && **xid != '\0'; xid++)
		g_array_append_vals(visible->running_xids, &(uint32_t){g_ascii_strtoull(*xid, nullptr, 10)}, 1);
	return true;
}

bool
visible_commits_contain(const VisibleCommits *visible, Lsn commit_lsn, uint32_t xid)
{
	if (commit_lsn >= visible->lsn || (int32_t) (xid - visible->xmax) >= 0)
		return false;
	for (unsigned i = 0; i < visible->running_xids->len; i++)
		if (g_array_index(visible->running_xids, uint32_t, i) == xid)
			return false;
	return true;
}

/* Removes from xids those that become visible. Their commits are at or below commit_lsn, which may be 0 if unknown. */
static bool
wait_for_xids(Source *source, const char *action, Lsn commit_lsn, GArray *xids, Error *error)
{
	g_auto(VisibleCommits) visible = {};
	double deadline = clock_get_monotonic() + WAIT_TIMEOUT_SECONDS;
	double delay = 0.001;

	while (visible_commits_read(source, &visible, error))
	{
		for (unsigned i = xids->len; i > 0; i--)
			if (visible_commits_contain(&visible, commit_lsn, g_array_index(xids, uint32_t, i - 1)))
				g_array_remove_index_fast(xids, i - 1);
		if (xids->len == 0)
			return true;
		if (clock_get_monotonic() >= deadline)
			return error_set(
			    error, ERROR_RETRY,
			    "could not %s: transaction %u is not visible yet; it may be waiting for a synchronous standby", action,
			    g_array_index(xids, uint32_t, 0));
		cancellation_sleep(delay);
		delay *= 1.5;
	}
	return false;
}

bool
visible_commits_wait(Source *source, Lsn commit_lsn, uint32_t xid, Error *error)
{
	g_autoptr(GArray) xids = g_array_new(false, false, sizeof(uint32_t));

	g_array_append_val(xids, xid);
	return wait_for_xids(source, "read the stream", commit_lsn, xids, error);
}

static void
add_decoded_xids(Source *source, const void *xids, unsigned count)
{
	pthread_mutex_lock(&source->decoded_xids_lock);
	g_array_append_vals(source->decoded_xids, xids, count);
	pthread_mutex_unlock(&source->decoded_xids_lock);
}

void
visible_commits_add_decoded(Source *source, uint32_t xid)
{
	add_decoded_xids(source, &xid, 1);
}

bool
visible_commits_wait_for_decoded(Source *source, Error *error)
{
	pthread_mutex_lock(&source->decoded_xids_lock);

	g_autoptr(GArray) xids = source->decoded_xids;

	source->decoded_xids = g_array_new(false, false, sizeof(uint32_t));
	pthread_mutex_unlock(&source->decoded_xids_lock);
	if (xids->len == 0 || wait_for_xids(source, "poll the catalog", 0, xids, error))
		return true;
	add_decoded_xids(source, xids->data, xids->len);
	return false;
}
