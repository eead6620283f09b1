#include "json.h"

#include "digits.h"
#include "utf8.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#define MASK_BITS_PER_BYTE 1
#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#define MASK_BITS_PER_BYTE 4
#else
#define MASK_BITS_PER_BYTE 1
#endif

static constexpr int BLOCK_BYTES = 16;
static constexpr int RUN_BYTES = 4 * BLOCK_BYTES;
static constexpr int MAX_ESCAPE_BYTES = 6;

/* Capacity is reserved for the worst case, so a long string is escaped in chunks of this size. */
static constexpr int CHUNK_BYTES = 4096;

/* The character after the backslash for each byte that needs escaping, otherwise 0. */
static const char escapes[256] = {
    'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'b', 't', 'n', 'u', 'f', 'r', 'u', 'u',         'u',
    'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', ['"'] = '"', ['\\'] = '\\',
};

/* Returns a bit mask of the bytes in a block that need escaping. SSE2 and Neon are baseline on x86-64 and AArch64. */
static inline uint64_t
find_escapes(const char *text)
{
#if defined(__SSE2__)
	__m128i block = _mm_loadu_si128((const __m128i *) text);
	__m128i control = _mm_cmpeq_epi8(_mm_min_epu8(block, _mm_set1_epi8(0x1f)), block);
	__m128i quote = _mm_cmpeq_epi8(block, _mm_set1_epi8('"'));
	__m128i backslash = _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'));

	return _mm_movemask_epi8(_mm_or_si128(control, _mm_or_si128(quote, backslash)));
#elif defined(__AARCH64EL__)
	uint8x16_t block = vld1q_u8((const uint8_t *) text);
	uint8x16_t control = vcltq_u8(block, vdupq_n_u8(0x20));
	uint8x16_t quote = vceqq_u8(block, vdupq_n_u8('"'));
	uint8x16_t backslash = vceqq_u8(block, vdupq_n_u8('\\'));
	uint8x8_t nibbles = vshrn_n_u16(vreinterpretq_u16_u8(vorrq_u8(control, vorrq_u8(quote, backslash))), 4);

	return vget_lane_u64(vreinterpret_u64_u8(nibbles), 0) & UINT64_C(0x1111111111111111);
#else
	uint64_t mask = 0;

	for (int i = 0; i < BLOCK_BYTES; i++)
		mask |= (escapes[(unsigned char) text[i]] != 0) << i;
	return mask;
#endif
}

static inline size_t
find_first_escape(uint64_t mask)
{
	return __builtin_ctzll(mask) / MASK_BITS_PER_BYTE;
}

size_t
json_plain_prefix(const char *text, size_t len)
{
	size_t offset = 0;

	for (; len - offset >= BLOCK_BYTES; offset += BLOCK_BYTES)
	{
		uint64_t mask = find_escapes(text + offset);

		if (mask)
			return offset + find_first_escape(mask);
	}
	while (offset < len && !escapes[(unsigned char) text[offset]])
		offset++;
	return offset;
}

static inline char *
put_escaped_byte(char *end, unsigned char byte)
{
	char escape = escapes[byte];

	if (__builtin_expect(escape == 0, 1))
	{
		*end = (char) byte;
		return end + 1;
	}
	*end++ = '\\';
	*end++ = escape;
	return escape == 'u' ? put_hex(put_bytes(end, "00", 2), &byte, 1) : end;
}

/* Copies a full block from after each escape, so at least 2 * BLOCK_BYTES must be readable at text. */
static inline char *
put_escaped_block(char *end, const char *text)
{
	size_t offset = 0;

	for (uint64_t mask = find_escapes(text); mask; mask &= mask - 1)
	{
		size_t next = find_first_escape(mask);

		memcpy(end, text + offset, BLOCK_BYTES);
		end = put_escaped_byte(end + (next - offset), text[next]);
		offset = next + 1;
	}
	memcpy(end, text + offset, BLOCK_BYTES);
	return end + (BLOCK_BYTES - offset);
}

static inline bool
is_plain_run(const char *text)
{
	uint64_t mask = 0;

#pragma GCC unroll 4
	for (int offset = 0; offset < RUN_BYTES; offset += BLOCK_BYTES)
		mask |= find_escapes(text + offset);
	return mask == 0;
}

static inline char *
put_escaped(char *end, const char *text, size_t len)
{
	const char *text_end = text + len;

	for (; text_end - text >= RUN_BYTES + BLOCK_BYTES; text += RUN_BYTES)
		if (is_plain_run(text))
			end = put_bytes(end, text, RUN_BYTES);
		else
			for (int offset = 0; offset < RUN_BYTES; offset += BLOCK_BYTES)
				end = put_escaped_block(end, text + offset);
	for (; text_end - text >= 2 * BLOCK_BYTES; text += BLOCK_BYTES)
		end = put_escaped_block(end, text);
	if (text_end - text >= BLOCK_BYTES && find_escapes(text) == 0)
	{
		end = put_bytes(end, text, BLOCK_BYTES);
		text += BLOCK_BYTES;
	}

	/* The last block may overlap bytes already written. If it has no escape, they were copied verbatim too. */
	if (len >= BLOCK_BYTES && text_end - text <= BLOCK_BYTES && find_escapes(text_end - BLOCK_BYTES) == 0)
		return put_bytes(end + (text_end - text) - BLOCK_BYTES, text_end - BLOCK_BYTES, BLOCK_BYTES);
	while (text < text_end)
		end = put_escaped_byte(end, *text++);
	return end;
}

void
json_add_string(Buffer *out, const char *text, size_t len)
{
	size_t chunk_len = len < CHUNK_BYTES ? len : CHUNK_BYTES;
	char *end = buffer_reserve(out, chunk_len * MAX_ESCAPE_BYTES + 2);

	*end++ = '"';
	for (;;)
	{
		end = put_escaped(end, text, chunk_len);
		len -= chunk_len;
		if (len == 0)
			break;
		text += chunk_len;
		chunk_len = len < CHUNK_BYTES ? len : CHUNK_BYTES;
		buffer_commit(out, end);
		end = buffer_reserve(out, chunk_len * MAX_ESCAPE_BYTES + 1);
	}
	*end++ = '"';
	buffer_commit(out, end);
}

void
json_add_name(Buffer *out, const char *name)
{
	Buffer valid = {};

	utf8_add_escaped(&valid, name, strlen(name));
	json_add_string(out, valid.data, valid.len);
	buffer_free(&valid);
}

static inline char *
put_base64_group(char *end, uint32_t group)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	char letters[] = {alphabet[group >> 18], alphabet[group >> 12 & 63], alphabet[group >> 6 & 63],
	                  alphabet[group & 63]};

	return put_bytes(end, letters, sizeof(letters));
}

void
json_add_base64(Buffer *out, const void *bytes, size_t len)
{
	const unsigned char *byte = bytes;
	char *end = buffer_reserve(out, (len + 2) / 3 * 4);

	for (; len >= 3; len -= 3, byte += 3)
		end = put_base64_group(end, byte[0] << 16 | byte[1] << 8 | byte[2]);
	if (len > 0)
	{
		end = put_base64_group(end, byte[0] << 16 | (len == 2 ? byte[1] << 8 : 0));
		memset(end - (3 - len), '=', 3 - len);
	}
	buffer_commit(out, end);
}
