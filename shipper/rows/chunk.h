/* SIMD comparison of 16 bytes, with the baseline instructions of x86-64 (SSE2) and AArch64 (NEON). */
#pragma once

#include <stdint.h>
#include <string.h>

#define CHUNK_SIZE 16 /* vector_size does not accept a constexpr */

typedef signed char Chunk __attribute__((vector_size(CHUNK_SIZE)));

/* One set bit for each byte for which a comparison was true; the first byte's is the lowest. */
typedef uint64_t MatchMask;

#if defined(__SSE2__)
#include <emmintrin.h>
constexpr int MATCH_BITS_PER_BYTE = 1;

static inline MatchMask
chunk_get_matches(Chunk comparison)
{
	return (unsigned) _mm_movemask_epi8((__m128i) comparison);
}
#elif defined(__ARM_NEON) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#include <arm_neon.h>
constexpr int MATCH_BITS_PER_BYTE = 4;

static inline MatchMask
chunk_get_matches(Chunk comparison)
{
	uint8x8_t nibbles = vshrn_n_u16((uint16x8_t) comparison, 4);

	return vget_lane_u64(vreinterpret_u64_u8(nibbles), 0) & 0x1111111111111111;
}
#else
constexpr int MATCH_BITS_PER_BYTE = 1;

static inline MatchMask
chunk_get_matches(Chunk comparison)
{
	MatchMask matches = 0;

	for (int i = 0; i < CHUNK_SIZE; i++)
		matches |= (MatchMask) (comparison[i] & 1) << i;
	return matches;
}
#endif

static inline int
matches_get_first_index(MatchMask matches)
{
	return __builtin_ctzll(matches) / MATCH_BITS_PER_BYTE;
}

/* Bytes from end on are not read. They appear as newlines, at which every scan stops. */
static inline Chunk
chunk_load(const char *at, const char *end)
{
	Chunk chunk;

	if (__builtin_expect(end - at >= CHUNK_SIZE, 1))
		memcpy(&chunk, at, CHUNK_SIZE);
	else
	{
		char padded[CHUNK_SIZE];

		for (int i = 0; i < CHUNK_SIZE; i++)
			padded[i] = i < end - at ? at[i] : '\n';
		memcpy(&chunk, padded, CHUNK_SIZE);
	}
	return chunk;
}
