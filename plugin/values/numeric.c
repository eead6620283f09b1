#include "compat.h"

#include "format/digits.h"
#include "values/numeric.h"

/* The layout is private to the server's numeric.c, but it is an on-disk format, which pg_upgrade keeps stable. */
static constexpr uint16 FORM_MASK = 0xc000;
static constexpr uint16 FORM_NEGATIVE = 0x4000;
static constexpr uint16 FORM_SHORT = 0x8000;
static constexpr uint16 FORM_SPECIAL = 0xc000;
static constexpr uint16 LONG_SCALE_MASK = 0x3fff;
static constexpr uint16 SHORT_NEGATIVE = 0x2000;
#define SHORT_SCALE(header) ((header) >> 7 & 0x3f)
#define SHORT_WEIGHT(header) (((header) & 0x3f) - ((header) & 0x40))

/* Base-10000 digits. The first has the place value 10000^weight. */
typedef struct DigitGroups
{
	const char *data;
	int count;
	int weight;
	int scale;
	bool negative;
} DigitGroups;

static inline uint16
read_uint16(const char *data)
{
	uint16 value;

	memcpy(&value, data, sizeof(value));
	return value;
}

static inline bool
read_groups(const char *stored, DigitGroups *groups)
{
	const char *data = VARDATA_ANY(stored);
	uint16 header = read_uint16(data);
	bool is_short = (header & FORM_MASK) == FORM_SHORT;
	varattrib_4b aligned;
	size_t size;

	if ((header & FORM_MASK) == FORM_SPECIAL)
		return false;
	if (VARATT_IS_1B(stored))
		size = VARSIZE_1B(stored);
	else
		size = VARSIZE_4B(memcpy(&aligned, stored, VARHDRSZ));

	groups->data = data + (is_short ? 2 : 4);
	groups->count = (stored + size - groups->data) / 2;
	groups->weight = is_short ? SHORT_WEIGHT(header) : (int16) read_uint16(data + 2);
	groups->scale = is_short ? SHORT_SCALE(header) : header & LONG_SCALE_MASK;
	groups->negative = header & (is_short ? SHORT_NEGATIVE : FORM_NEGATIVE);
	return true;
}

static inline unsigned
get_group(const DigitGroups *groups, int index)
{
	return index >= 0 && index < groups->count ? read_uint16(groups->data + 2 * index) : 0;
}

char *
put_numeric(char *end, const char *stored, ValueKind kind)
{
	DigitGroups groups;
	char *fraction_end;

	if (!read_groups(stored, &groups) ||
	    4 * (groups.weight + 1) > (kind == KIND_NUMERIC ? BQ_NUMERIC_INTEGER_DIGITS : BQ_BIGNUMERIC_INTEGER_DIGITS) ||
	    groups.scale > (kind == KIND_NUMERIC ? BQ_NUMERIC_SCALE : BQ_BIGNUMERIC_SCALE))
		return nullptr;

	if (groups.negative)
		*end++ = '-';
	end = put_integer(end, groups.weight < 0 ? 0 : get_group(&groups, 0));
	for (int i = 1; i <= groups.weight; i++)
		end = put_four_digits(end, get_group(&groups, i));
	if (groups.scale == 0)
		return end;

	*end++ = '.';
	fraction_end = end + groups.scale;
	for (int i = groups.weight + 1; end < fraction_end; i++)
		end = put_four_digits(end, get_group(&groups, i));
	return fraction_end;
}
