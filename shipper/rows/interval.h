/* INTERVAL values. PostgreSQL and BigQuery both store three independent fields. */
#pragma once

#include "rows/rows.h"

typedef struct Interval
{
	int64_t months;
	int64_t days;
	int64_t microseconds;
	bool is_clamped; /* a field exceeded BigQuery's limit, and has that limit instead */
} Interval;

/* Parses ISO 8601 with a sign on each negative part, as in P1Y-2DT3.5S, or an infinity. Accepts any bytes. */
Interval interval_parse(Span text);

/* The form in a line and in a JSON load file, without quotes. Every part is present, as BigQuery's examples have it. */
void interval_add_iso(Buffer *out, Interval interval);

/* Y-M D H:M:S.F, the form for the Storage Write API. */
void interval_add_literal(Buffer *out, Interval interval);
