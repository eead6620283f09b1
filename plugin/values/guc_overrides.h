/*
 * Overrides the GUCs of format/settings.h for a decoding session. Doing so per transaction would double the cost of a
 * small transaction.
 */
#ifndef WAL2BQ_GUC_OVERRIDES_H
#define WAL2BQ_GUC_OVERRIDES_H

typedef struct GucOverrides
{
	int nest_level;        /* 0 outside a transaction */
	List *previous_values; /* the values to restore if nest_level is 0 */
} GucOverrides;

/* Allocates in CurrentMemoryContext. */
GucOverrides guc_overrides_apply(void);
void guc_overrides_restore(const GucOverrides *guc_overrides);

#endif
