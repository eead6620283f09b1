/* Which pairs of publication states prove that no change was left out between them. */
#include "model/publication_state.h"

static const PublicationVersion first = {.oid = 100,
                                         .xmin = 700,
                                         .operations = 15,
                                         .offset = 1,
                                         .run_offset = 1,
                                         .last_offset = 1,
                                         .is_page_dense = true,
                                         .is_page_unpruned = true};

static char *
format_state(const PublicationVersion *version)
{
	g_autoptr(GArray) memberships = g_array_new(false, false, sizeof(PublicationMembership));

	g_array_append_vals(memberships, &(PublicationMembership){200, 5}, 1);
	return publication_state_format(version, memberships, 0);
}

static bool
has_gap_since(const char *old, const PublicationVersion *version)
{
	g_autofree char *new = format_state(version);

	return publication_state_get_gap_reason(old, new) != nullptr;
}

/* The only live row of its page, after update_count updates of first. */
static PublicationVersion
get_updated_version(unsigned update_count)
{
	PublicationVersion version = first;

	version.xmin += update_count;
	version.offset = version.run_offset = version.last_offset = first.offset + update_count;
	version.is_page_dense = false;
	return version;
}

static void
test_update_count()
{
	g_autofree char *old = format_state(&first);
	PublicationVersion once = get_updated_version(1);
	PublicationVersion twice = get_updated_version(2);

	g_assert_false(has_gap_since(old, &once));
	g_assert_true(has_gap_since(old, &twice));

	/* The line pointer in between holds another publication. */
	twice.run_offset--;
	g_assert_false(has_gap_since(old, &twice));
	twice.operations = 1;
	g_assert_true(has_gap_since(old, &twice));

	/* After a vacuum, only an option that differs explains the update. */
	once.is_page_unpruned = false;
	g_assert_true(has_gap_since(old, &once));
	once.options_digest++;
	g_assert_false(has_gap_since(old, &once));
	once.page_digest++;
	g_assert_true(has_gap_since(old, &once));
}

static void
test_state_of_first_release()
{
	PublicationVersion updated = get_updated_version(1);

	g_assert_false(has_gap_since("p100:700:200", &first));
	g_assert_true(has_gap_since("p100:700:201", &first));
	g_assert_true(has_gap_since("p101:700:200", &first));
	g_assert_true(has_gap_since("p100:700:200", &updated));
	updated.is_managed_by_leaf = true;
	g_assert_false(has_gap_since("p100:700:200", &updated));
}

int
main()
{
	test_update_count();
	test_state_of_first_release();
	return 0;
}
