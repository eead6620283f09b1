/* Produces the output of numeric_out directly from the on-disk representation, without allocating. */
#ifndef WAL2BQ_NUMERIC_H
#define WAL2BQ_NUMERIC_H

#include "format/kind.h"

constexpr int NUMERIC_TEXT_CAPACITY = BQ_BIGNUMERIC_INTEGER_DIGITS + BQ_BIGNUMERIC_SCALE + 8;

/*
 * stored is a detoasted varlena, at any alignment. Returns the new end, or nullptr for NaN, the infinities, and numbers
 * that may not fit kind, which is KIND_NUMERIC or KIND_BIGNUMERIC.
 */
char *put_numeric(char *end, const char *stored, ValueKind kind);

#endif
