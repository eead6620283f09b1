#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

Quantity
format_count(int64_t count)
{
	Quantity quantity = {};
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRId64, count);
	char *out = quantity.text;

	for (int i = 0; i < length; i++)
	{
		if (i > (count < 0) && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return quantity;
}

Quantity
format_bytes(int64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	Quantity quantity;
	double scaled = (double) bytes;
	int unit = 0;

	for (; scaled >= 1024; unit++)
		scaled /= 1024;
	snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", unit > 0, scaled, units[unit]);
	return quantity;
}

Quantity
format_timestamp(int64_t time)
{
	time_t seconds = time / 1'000'000;
	Quantity quantity = {};
	struct tm parts;

	if (gmtime_r(&seconds, &parts) != nullptr)
		strftime(quantity.text, sizeof(quantity.text), "%FT%TZ", &parts);
	return quantity;
}

Quantity
format_duration(double seconds)
{
	static const char units[] = "dhms";
	static const int unit_seconds[] = {86400, 3600, 60, 1};
	int64_t total = seconds > 0 ? (int64_t) seconds : 0;
	int unit = 0;

	while (unit_seconds[unit] > 1 && total < unit_seconds[unit])
		unit++;

	Quantity quantity;
	int remainder = (int) (total % unit_seconds[unit]);
	int length =
	    snprintf(quantity.text, sizeof(quantity.text), "%" PRId64 "%c", total / unit_seconds[unit], units[unit]);

	if (remainder > 0 && remainder >= unit_seconds[unit + 1])
		snprintf(quantity.text + length, sizeof(quantity.text) - length, "%02d%c", remainder / unit_seconds[unit + 1],
		         units[unit + 1]);
	return quantity;
}
