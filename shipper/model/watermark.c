#include "model/watermark.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/memory.h"

constexpr int WATERMARK_DIGITS = EPOCH_DIGITS + 16;

Position
watermark_to_position(Watermark watermark)
{
	Position position = {.is_set = true};

	snprintf(position.digits, sizeof(position.digits), "%04x%016" PRIx64, (uint16_t) watermark.epoch, watermark.lsn);
	return position;
}

Watermark
watermark_parse(const char *digits)
{
	Watermark watermark = {};

	if (digits == nullptr)
		return WATERMARK_NONE;
	for (int i = 0; i < WATERMARK_DIGITS && digits[i] != '\0'; i++)
	{
		watermark.epoch = watermark.epoch << 4 | (int) (watermark.lsn >> 60);
		watermark.lsn = watermark.lsn << 4 | (g_ascii_xdigit_value(digits[i]) & 15);
	}
	return watermark;
}

/* Digits beyond the length of a _pos are ignored. */
Position
position_parse(const char *digits)
{
	Position position = {.is_set = digits != nullptr};

	if (digits != nullptr)
		memcpy(position.digits, digits, strnlen(digits, sizeof(position.digits) - 1));
	return position;
}

Position
position_from_line(int epoch, const char *line_pos, int digit_count)
{
	Position position = {.is_set = true};

	g_assert(digit_count >= 0 && digit_count <= POS_DIGITS);
	snprintf(position.digits, sizeof(position.digits), "%04x%.*s", (uint16_t) epoch, digit_count, line_pos);
	return position;
}

Position
position_pad(Position prefix)
{
	Position position = {.is_set = true};

	memset(position.digits, '0', sizeof(position.digits) - 1);
	memcpy(position.digits, prefix.digits, strlen(prefix.digits));
	return position;
}

Watermark
position_to_watermark(Position position)
{
	return watermark_parse(position.digits);
}

bool
position_is_below(Position a, Position b)
{
	return b.is_set && (!a.is_set || strcmp(a.digits, b.digits) < 0);
}
