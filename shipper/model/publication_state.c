#include "model/publication_state.h"

/* A state is "p<oid>:<xmin>:<memberships>:<the other members of PublicationVersion>:<removed_count>", and 0.1.0's has
 * one bare OID. */
enum
{
	FIELD_OID,
	FIELD_XMIN,
	FIELD_MEMBERSHIPS,
	FIELD_OPERATIONS,
	FIELD_OPTIONS_DIGEST,
	FIELD_PAGE_DIGEST,
	FIELD_OFFSET,
	FIELD_RUN_OFFSET,
	FIELD_LAST_OFFSET,
	FIELD_IS_PAGE_DENSE,
	FIELD_IS_PAGE_UNPRUNED,
	FIELD_IS_MANAGED_BY_LEAF,
	FIELD_REMOVED_COUNT,
	FIELD_COUNT
};

typedef struct PublicationState
{
	uint32_t fields[FIELD_COUNT]; /* 0 where absent */
	GStrv memberships;            /* each is "<oid>.<digest>" */
} PublicationState;

static void
clear_state(PublicationState *state)
{
	g_strfreev(state->memberships);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PublicationState, clear_state)

char *
publication_state_format(const PublicationVersion *version, const GArray *memberships, uint32_t removed_count)
{
	Buffer text = {};

	buffer_printf(&text, "%c%u:%u:", PUBLICATION_STATE_PREFIX, version->oid, version->xmin);
	for (unsigned i = 0; i < memberships->len; i++)
	{
		PublicationMembership membership = g_array_index(memberships, PublicationMembership, i);

		buffer_printf(&text, "%s%u.%u", i > 0 ? "," : "", membership.oid, membership.digest);
	}
	buffer_printf(&text, ":%u:%u:%u:%u:%u:%u:%d:%d:%d:%u", version->operations, version->options_digest,
	              version->page_digest, version->offset, version->run_offset, version->last_offset,
	              version->is_page_dense, version->is_page_unpruned, version->is_managed_by_leaf, removed_count);
	return buffer_text(&text);
}

static PublicationState
parse_state(const char *text)
{
	g_auto(GStrv) fields = g_strsplit(text + 1, ":", FIELD_COUNT);
	unsigned count = g_strv_length(fields);
	PublicationState state = {.memberships =
	                              g_strsplit(count > FIELD_MEMBERSHIPS ? fields[FIELD_MEMBERSHIPS] : "", ",", 0)};

	for (unsigned i = 0; i < count; i++)
		state.fields[i] = strtoul(fields[i], nullptr, 10);
	return state;
}

static bool
has_membership(const PublicationState *state, const char *earlier)
{
	for (char **later = state->memberships; *later != nullptr; later++)
		if (strchr(earlier, '.') != nullptr ? string_equal(earlier, *later)
		                                    : strtoul(earlier, nullptr, 10) == strtoul(*later, nullptr, 10))
			return true;
	return false;
}

static bool
has_common_membership(const PublicationState *old, const PublicationState *new)
{
	for (char **earlier = old->memberships; *earlier != nullptr; earlier++)
		if (has_membership(new, *earlier))
			return true;
	return false;
}

/* Whether more rows were removed than the old state had, so that one was both added and removed since. */
static bool
has_transient_membership(const PublicationState *old, const PublicationState *new)
{
	uint32_t explained_count = old->fields[FIELD_REMOVED_COUNT];

	for (char **earlier = old->memberships; *earlier != nullptr; earlier++)
		explained_count += !has_membership(new, *earlier);
	return new->fields[FIELD_REMOVED_COUNT] > explained_count;
}

/*
 * Whether no other version of the row lies between the two. One would hold a line pointer between theirs, unless a
 * vacuum has freed a lower one. So after a vacuum there must have been none to free below the old version, and the
 * update must also be explained by an option that differs.
 */
static bool
is_single_update(const uint32_t *old, const uint32_t *new)
{
	bool is_adjacent = old[FIELD_PAGE_DIGEST] == new[FIELD_PAGE_DIGEST] && new[FIELD_OFFSET] > old[FIELD_LAST_OFFSET] &&
	                   new[FIELD_RUN_OFFSET] <= old[FIELD_LAST_OFFSET] + 1;

	return is_adjacent && (new[FIELD_IS_PAGE_UNPRUNED] ||
	                       (old[FIELD_IS_PAGE_DENSE] && old[FIELD_OPTIONS_DIGEST] != new[FIELD_OPTIONS_DIGEST]));
}

static bool
has_kept_operations(const uint32_t *old, const uint32_t *new)
{
	if (old[FIELD_XMIN] == new[FIELD_XMIN])
		return true;

	/* 0.1.0 stored no line pointer. The first start after it has updated the publications that it managed. */
	if (old[FIELD_OFFSET] == 0)
		return new[FIELD_IS_MANAGED_BY_LEAF];
	return old[FIELD_OPERATIONS] == new[FIELD_OPERATIONS] && is_single_update(old, new);
}

const char *
publication_state_get_gap_reason(const char *old, const char *new)
{
	if (old == nullptr || string_equal(old, new))
		return nullptr;
	if (new == nullptr)
		return "it left its publication";

	g_auto(PublicationState) earlier = parse_state(old);
	g_auto(PublicationState) later = parse_state(new);

	if (earlier.fields[FIELD_OID] != later.fields[FIELD_OID])
		return "its publication was replaced";
	if (!has_common_membership(&earlier, &later) || has_transient_membership(&earlier, &later))
		return "it left its publication and returned, or its row filter or column list was replaced";
	if (!has_kept_operations(earlier.fields, later.fields))
		return "its publication was altered, and may have left out some kinds of change meanwhile";
	return nullptr;
}
