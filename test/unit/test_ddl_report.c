/* How a report of the event triggers changes a catalog version, and which messages are accepted. */
#include "model/ddl_report.h"
#include "postgres/event_triggers.h"

/* Attribute 2 has been dropped. */
static const char known_json[] = "{\"version\": {\"natts\": 3, \"key\": 9, \"attributes\": [[1, 700, 23, 4, 1], "
                                 "[3, 701, 23, 4, 1]], \"leaves\": [[20, 21, 0, 1], [30, 31, 0, 1]]}}";

static CatalogVersion *
create_known_version()
{
	g_autoptr(json_object) json = json_tokener_parse(known_json);

	return catalog_version_from_json(json, "version");
}

/* A statement that added attribute 4, after leaf 20 got a new file and leaf 40 was attached. */
static DdlReport *
create_report(const char *previous_attributes)
{
	g_autoptr(json_object) json = json_tokener_parse(
	    "{\"version\": {\"natts\": 4, \"attributes\": [[1, 700, 23, 4, 1], [3, 705, 23, 4, 1], [4, 706, 23, 4, 1]], "
	    "\"leaves\": [[20, 22, 0], [40, 41, 0]]}, \"removed\": [\"30\"]}");

	json_put_string(json, "previous", previous_attributes);
	return ddl_report_from_json(json);
}

static void
test_a_report_changes_only_what_it_covers()
{
	g_autoptr(CatalogVersion) known = create_known_version();
	g_autoptr(DdlReport) report = create_report("3 1:700 3:705");
	g_autoptr(CatalogVersion) previous = ddl_report_get_previous_version(report, known);
	g_autoptr(CatalogVersion) altered = ddl_report_apply_attributes(report, previous);
	g_autoptr(CatalogVersion) pruned = ddl_report_apply_removals(report, altered);

	g_assert(previous->natts == 3 && catalog_version_find_attribute(previous, 3)->xmin == 705);
	g_assert(catalog_version_find_leaf(previous, 20)->filenode == 22 && previous->leaves->len == 2);
	g_assert(altered->natts == 4 && altered->key_oid == 9 && catalog_version_find_leaf(altered, 20)->can_be_unlogged);
	g_assert(pruned->leaves->len == 1 && catalog_version_find_leaf(pruned, 20) != nullptr);
	g_assert(catalog_version_find_leaf(known, 20)->filenode == 21);
}

static void
test_a_report_after_a_missing_one_has_no_previous_version()
{
	static const char *const mismatches[] = {
	    nullptr, "", "4 1:700 3:701", "3 1:700", "3 1:700 2:700 3:701", "3 1:700 3", "3 1:700 3:701 4:1"};
	g_autoptr(CatalogVersion) known = create_known_version();

	for (int i = 0; i < COUNT_OF(mismatches); i++)
	{
		g_autoptr(DdlReport) report = create_report(mismatches[i]);

		g_assert_null(ddl_report_get_previous_version(report, known));
	}
}

static bool
is_accepted(const EventTriggers *triggers, uint32_t xid, const char *content, size_t len)
{
	g_autoptr(json_object) body = event_triggers_verify_message(triggers, xid, content, len);

	return body != nullptr;
}

static void
test_the_mac_covers_every_byte_and_the_context()
{
	EventTriggers triggers = {EVENT_TRIGGERS_ENABLED, "6b6579", "1,2,3"};
	g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *) "key", 3);
	char content[34] = {[32] = '{', [33] = '}'};

	g_hmac_update(hmac, (const guchar *) "77 1,2,3 {}", -1);
	g_hmac_get_digest(hmac, (guchar *) content, &(gsize){32});
	g_assert(is_accepted(&triggers, 77, content, sizeof(content)));
	g_assert(!is_accepted(&triggers, 78, content, sizeof(content)));
	g_assert(!is_accepted(&(EventTriggers){EVENT_TRIGGERS_ENABLED, "6b6579", "1,2,4"}, 77, content, sizeof(content)));
	g_assert(!is_accepted(&(EventTriggers){}, 77, content, sizeof(content)));
	for (size_t i = 0; i < sizeof(content); i++)
	{
		g_assert(!is_accepted(&triggers, 77, content, i));
		content[i] ^= 1;
		g_assert(!is_accepted(&triggers, 77, content, sizeof(content)));
		content[i] ^= 1;
	}
}

int
main()
{
	test_a_report_changes_only_what_it_covers();
	test_a_report_after_a_missing_one_has_no_previous_version();
	test_the_mac_covers_every_byte_and_the_context();
	return 0;
}
