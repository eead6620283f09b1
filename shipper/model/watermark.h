/* Points in the stream of changes. docs/design.md defines them. */
#pragma once

#include "common/lsn.h"

/* Lies between transactions: those that committed below it, and the rest. Zero is below every other. */
typedef struct Watermark
{
	int epoch;
	Lsn lsn;
} Watermark;

/* Above every other. */
#define WATERMARK_NONE ((Watermark) {UINT16_MAX, LSN_MAX})

/* A _pos as BigQuery stores it, or a prefix of one. Ordered as strings. Zero is unset, and below every other. */
typedef struct Position
{
	bool is_set;
	char digits[EPOCH_DIGITS + POS_DIGITS + 1];
} Position;

static inline bool
watermark_is_below(Watermark a, Watermark b)
{
	return a.epoch != b.epoch ? a.epoch < b.epoch : a.lsn < b.lsn;
}

static inline bool
watermark_equal(Watermark a, Watermark b)
{
	return a.epoch == b.epoch && a.lsn == b.lsn;
}

static inline bool
watermark_is_none(Watermark watermark)
{
	return watermark_equal(watermark, WATERMARK_NONE);
}

static inline Watermark
watermark_min(Watermark a, Watermark b)
{
	return watermark_is_below(a, b) ? a : b;
}

static inline Watermark
watermark_max(Watermark a, Watermark b)
{
	return watermark_is_below(a, b) ? b : a;
}

/* The 20 digits that start the _pos of the first transaction above the watermark. They are its stored form. */
Position watermark_to_position(Watermark watermark);

/* Reads the stored form, or the start of a _pos. NULL gives WATERMARK_NONE, and the empty string gives zero. */
Watermark watermark_parse(const char *digits);

/* NULL gives an unset position. */
Position position_parse(const char *digits);

/* The epoch, followed by the first digit_count digits of a line's _pos. */
Position position_from_line(int epoch, const char *line_pos, int digit_count);

/* The prefix, padded with zeroes to the length of a _pos. No copied row has this position. */
Position position_pad(Position prefix);

/* An unset position gives zero. */
Watermark position_to_watermark(Position position);

bool position_is_below(Position a, Position b);
