/* Short digests, to compare two values without storing either. */
#pragma once

#include "common/memory.h"

/* The first 16 hex digits of the bytes' SHA-256. The caller frees the string. */
static inline char *
digest_compute(const Buffer *bytes)
{
	char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *) bytes->data, bytes->len);

	digest[16] = '\0';
	return digest;
}
