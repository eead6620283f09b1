/*
 * What a copy has flushed, so that it can continue under a later snapshot. Each snapshot is one pass.
 * docs/design.md shows why each method loses no row.
 */
#pragma once

#include "model/dead_letters.h"
#include "model/oid_set.h"

/* Above every page number, so a range that ends here includes the pages that are added later. */
constexpr int64_t COPY_END_PAGE = (int64_t) UINT32_MAX;

/*
 * No relation has these OIDs, so a replace row with such a _leaf commits its prefix and truncates nothing. The second
 * is for a copy of the whole table, and like the row with _leaf 0 it is valid only once that copy is the base copy.
 */
constexpr Oid COPY_NO_LEAF = 2;
constexpr Oid BASE_COPY_NO_LEAF = 3;

/* Nor has any this one. It marks the replace row of a recovery, and a difference copy's lists of matched rows. */
constexpr Oid DIFFERENCE_NO_LEAF = 4;

/* _pos has this many hex digits for the index of a pass. */
constexpr int COPY_PASS_DIGITS = 5;
constexpr int64_t MAX_COPY_PASSES = 1 << 4 * COPY_PASS_DIGITS;

typedef enum CopyMethod
{
	COPY_METHOD_WHOLE,        /* one pass reads everything, or the copy restarts */
	COPY_METHOD_RANGES,       /* with a key: any pass reads any page range, under the first pass's prefix */
	COPY_METHOD_LEAVES,       /* without one: a pass replaces complete leaves, under its own prefix */
	COPY_METHOD_MODIFIED_ROWS /* after RANGES: the rows of complete leaves that are newer than the first snapshot */
} CopyMethod;

/* Why a copy uploads only the rows that differ from the stored ones. The values are stored. */
typedef enum DifferenceKind
{
	DIFFERENCE_NONE,
	DIFFERENCE_RECOVERY,    /* the log has a gap */
	DIFFERENCE_VERIFICATION /* verify_interval has passed */
} DifferenceKind;

typedef struct CopySnapshot
{
	Lsn lsn;      /* it holds exactly the commits below it */
	int64_t xmin; /* 64 bits; no transaction that it lacks has a lower ID */
	int64_t time; /* PostgreSQL's: microseconds since 2000 */
} CopySnapshot;

/* How one pass reads one table. */
typedef struct CopyPass
{
	CopySnapshot snapshot;
	CopyPrefix prefix; /* snapshot.lsn - 1, then a random number */
	CopyMethod method;
	bool omits_updates; /* the stream has only the table's inserts */
} CopyPass;

/* What a pass reports once it has opened a table, and after each chunk. The table's sizes are those on disk. */
typedef struct CopyCounts
{
	int64_t table_bytes; /* of every leaf of the copy, including what earlier passes have read */
	int64_t unread_bytes;

	/* Of the chunks that this pass has completed. */
	int64_t row_count;
	int64_t received_bytes;
} CopyCounts;

/* Pages of one file of a leaf. */
typedef struct CopyRange
{
	Oid leaf;
	uint32_t filenode;
	int64_t first_page;
	int64_t end_page; /* exclusive */
} CopyRange;

/* A replace row. */
typedef struct CopyReplacement
{
	Position prefix; /* for the end of COPY_METHOD_RANGES, followed by the LSN of that pass's snapshot */
	Oid leaf;
	int64_t time;
} CopyReplacement;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct CopyProgress
{
	/* Of the first pass, except that object_names_digest is of the last. prefix is unset until one has started. */
	Position prefix;
	CopySnapshot snapshot;
	int64_t time;
	Oid table;
	int64_t object_names_digest;
	int64_t row_estimate;

	DifferenceKind difference;
	int64_t bucket_count; /* of its RowHashes */

	CopyMethod method;
	int64_t pass_index;   /* the journal has it before that pass writes, so no two passes share a _pos */
	GArray *ranges;       /* of CopyRange, sorted and coalesced: those that method has flushed */
	GArray *replacements; /* of CopyReplacement: for the end of the ranges, and the passes with their own prefix */
	int64_t row_count;    /* of every range that has been flushed */

	/* As of the last save. They restore what CopyState and TableState know of the copy. */
	OidSet *leaves;
	int64_t rejected_row_count;
	DeadLetterSet dead_letters;
	bool has_unchanged_toast;
} CopyProgress;

CopyProgress *copy_progress_new();

/* These two take NULL. */
CopyProgress *copy_progress_copy(const CopyProgress *progress);
void copy_progress_free(CopyProgress *progress);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CopyProgress, copy_progress_free)

void copy_progress_add_range(CopyProgress *progress, CopyRange range);

/* These two take NULL as no progress. A leaf stays complete when it is rewritten, unlike a part of it. */
bool copy_progress_has_leaf(const CopyProgress *progress, Oid leaf);

/* The first part of range that is not flushed. Its first_page is at least its end_page if there is none. */
CopyRange copy_progress_find_missing(const CopyProgress *progress, CopyRange range);

/* Once every range is read: the snapshot of the last pass that could read one. */
Lsn copy_progress_get_last_range_lsn(const CopyProgress *progress);

json_object *copy_progress_to_json(const CopyProgress *progress);

/* NULL if json is NULL or has an unknown method: the copy then restarts. */
CopyProgress *copy_progress_from_json(json_object *json);
