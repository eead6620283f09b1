/* The outcome of encoding one value for BigQuery. Unless it is ENCODE_EXACT, the row's _exact holds the original. */
#ifndef WAL2BQ_ENCODE_RESULT_H
#define WAL2BQ_ENCODE_RESULT_H

typedef enum EncodeResult
{
	ENCODE_EXACT,          /* the value was appended */
	ENCODE_APPROXIMATE,    /* the nearest value that BigQuery can store was appended */
	ENCODE_UNREPRESENTABLE /* nothing was appended */
} EncodeResult;

#endif
