#include "model/column_match.h"

/* An attribute that the message may list. */
typedef struct Candidate
{
	int attnum;       /* 0 if neither bound has it */
	bool is_required; /* the message lists it, if it had been added by then */
	bool is_new;      /* it may have been added after the message, and then so were all that follow it */
	const char *name; /* NULL if it may have had any */
	Oid type;         /* 0 likewise */
	int length;       /* 0 likewise */
} Candidate;

/* A subsequence alignment of the columns with the candidates. */
typedef struct Alignment
{
	Candidate *candidates;
	int candidate_count;
	const MessageColumn *columns;
	int *lengths; /* the attlen of each column's type; 0 if it is unknown */
	int column_count;
	bool *can_finish; /* by get_cell: whether the columns from j on match the candidates from i on */
} Alignment;

static size_t
get_cell(const Alignment *alignment, int i, int j)
{
	return (size_t) i * (alignment->column_count + 1) + j;
}

/* A column list can add and remove any column, so with one the order proves nothing, and the names must agree. */
static bool
describe_live_attribute(const MatchBounds *bounds, const AttributeVersion *later, Candidate *candidate)
{
	const AttributeVersion *earlier = catalog_version_find_attribute(bounds->earlier, later->attnum);
	bool was_published = earlier != nullptr ? earlier->is_published : later->is_published;
	bool is_unchanged = earlier != nullptr && earlier->xmin == later->xmin;

	if (is_unchanged || bounds->earlier->has_column_list || bounds->later->has_column_list)
		candidate->name = bounds->later_names[later - (const AttributeVersion *) bounds->later->attributes->data];
	candidate->type = is_unchanged ? later->type : 0;
	candidate->length = later->length;
	candidate->is_required = was_published && later->is_published;
	return was_published || later->is_published;
}

static bool
describe_dropped_attribute(const MatchBounds *bounds, Candidate *candidate)
{
	const AttributeVersion *earlier = catalog_version_find_attribute(bounds->earlier, candidate->attnum);
	bool is_known = candidate->attnum <= bounds->earlier->natts && bounds->earlier->attributes->len > 0;

	candidate->length = earlier != nullptr ? earlier->length : 0;
	if (candidate->is_new)
		candidate->attnum = 0;

	/* PostgreSQL does not drop a column that a column list names. */
	return is_known ? earlier != nullptr && earlier->is_published : !bounds->later->has_column_list;
}

static int
list_candidates(const MatchBounds *bounds, Candidate *candidates)
{
	int count = 0;

	for (int attnum = 1; attnum <= MIN(bounds->max_natts ?: INT_MAX, bounds->later->natts); attnum++)
	{
		const AttributeVersion *later = catalog_version_find_attribute(bounds->later, attnum);
		Candidate *candidate = &candidates[count];

		*candidate = (Candidate){attnum, .is_new = attnum > MAX(bounds->earlier->natts, bounds->min_natts)};
		count += later != nullptr ? describe_live_attribute(bounds, later, candidate)
		                          : describe_dropped_attribute(bounds, candidate);
	}
	return count;
}

static int
find_type_length(const CatalogVersion *version, Oid type)
{
	for (unsigned i = 0; i < version->attributes->len; i++)
		if (g_array_index(version->attributes, AttributeVersion, i).type == type)
			return g_array_index(version->attributes, AttributeVersion, i).length;
	return 0;
}

static bool
can_match(const Alignment *alignment, int i, int j)
{
	const Candidate *candidate = &alignment->candidates[i];
	const MessageColumn *column = &alignment->columns[j];

	return (candidate->type == 0 || candidate->type == column->type) &&
	       (candidate->length == 0 || alignment->lengths[j] == 0 || candidate->length == alignment->lengths[j]) &&
	       (candidate->name == nullptr || strcmp(candidate->name, column->name) == 0);
}

static void
compute_suffixes(Alignment *alignment)
{
	int last = alignment->column_count;
	bool *can_finish = alignment->can_finish;

	can_finish[get_cell(alignment, alignment->candidate_count, last)] = true;
	for (int i = alignment->candidate_count - 1; i >= 0; i--)
	{
		const Candidate *candidate = &alignment->candidates[i];

		can_finish[get_cell(alignment, i, last)] =
		    candidate->is_new || (!candidate->is_required && can_finish[get_cell(alignment, i + 1, last)]);
		for (int j = 0; j < last; j++)
			can_finish[get_cell(alignment, i, j)] =
			    (!candidate->is_required && can_finish[get_cell(alignment, i + 1, j)]) ||
			    (can_finish[get_cell(alignment, i + 1, j + 1)] && can_match(alignment, i, j));
	}
}

/* Visits every complete alignment. Returns false if two of them give one column different numbers. */
static bool
assign_attnums(const Alignment *alignment, int *attnums)
{
	g_autofree bool *is_reached = g_new0(bool, alignment->column_count + 1);

	for (int j = 0; j < alignment->column_count; j++)
		attnums[j] = -1;
	is_reached[0] = true;
	for (int i = 0; i < alignment->candidate_count; i++)
		for (int j = alignment->column_count - 1; j >= 0; j--)
		{
			const Candidate *candidate = &alignment->candidates[i];

			if (is_reached[j] && alignment->can_finish[get_cell(alignment, i + 1, j + 1)] && can_match(alignment, i, j))
			{
				if (attnums[j] != -1 && attnums[j] != candidate->attnum)
					return false;
				attnums[j] = candidate->attnum;
				is_reached[j + 1] = true;
			}
			is_reached[j] &= !candidate->is_required;
		}
	return true;
}

MatchResult
column_match_find(const MatchBounds *bounds, const MessageColumn *columns, int column_count, int *attnums)
{
	if (column_count > bounds->later->natts)
		return MATCH_NONE;

	g_autofree Candidate *candidates = g_new(Candidate, bounds->later->natts + 1);
	g_autofree int *lengths = g_new0(int, column_count + 1);
	Alignment alignment = {candidates, list_candidates(bounds, candidates), columns, lengths, column_count};
	g_autofree bool *can_finish = g_new0(bool, get_cell(&alignment, alignment.candidate_count + 1, 0));
	bool are_lengths_fixed =
	    bounds->earlier->leaves->len > 0 && !catalog_version_has_new_files(bounds->earlier, bounds->later);

	for (int j = 0; are_lengths_fixed && j < column_count; j++)
		lengths[j] =
		    find_type_length(bounds->later, columns[j].type) ?: find_type_length(bounds->earlier, columns[j].type);
	alignment.can_finish = can_finish;
	compute_suffixes(&alignment);
	if (!can_finish[0])
		return MATCH_NONE;
	return assign_attnums(&alignment, attnums) ? MATCH_UNIQUE : MATCH_AMBIGUOUS;
}
