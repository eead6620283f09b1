#include "compat.h"

#include "catalog/pg_conversion.h"

#include "format/utf8.h"
#include "values/encoding.h"

static constexpr size_t CHUNK_BYTES = 8192;

/* Returns the built-in conversion, regardless of search_path. SQL_ASCII and MULE_INTERNAL have none. */
static Oid
get_conversion_function(void)
{
	static bool is_cached;
	static Oid function;

	if (!is_cached)
		function = FindDefaultConversion(PG_CATALOG_NAMESPACE, GetDatabaseEncoding(), PG_UTF8);
	is_cached = true;
	return function;
}

static size_t
add_unmappable(struct Buffer *out, const char *text, size_t len)
{
	size_t size = Min((size_t) pg_encoding_mblen(GetDatabaseEncoding(), text), len);

	utf8_add_unmappable(out, text, size);
	return size;
}

static size_t
add_converted(struct Buffer *out, const char *text, size_t len)
{
	int chunk_len = Min(len, CHUNK_BYTES);
	int capacity = chunk_len * MAX_CONVERSION_GROWTH + 1;
	char *end = buffer_reserve(out, capacity);
	int consumed;

	if (!OidIsValid(get_conversion_function()))
		return 0;
	consumed = pg_do_encoding_conversion_buf(get_conversion_function(), GetDatabaseEncoding(), PG_UTF8,
	                                         (unsigned char *) text, chunk_len, (unsigned char *) end, capacity, true);
	out->len += strlen(end);
	return consumed;
}

const char *
encoding_convert(const char *text, size_t *len)
{
	struct Buffer out = {};

	if (encoding_is_utf8() || GetDatabaseEncoding() == PG_SQL_ASCII || utf8_measure_ascii_prefix(text, *len) == *len)
		return text;
	for (size_t consumed = 0, step; consumed < *len; consumed += step)
	{
		step = add_converted(&out, text + consumed, *len - consumed);
		if (step == 0)
			step = add_unmappable(&out, text + consumed, *len - consumed);
	}
	*len = out.len;
	return buffer_text(&out);
}

char *
encoding_convert_name(const char *name)
{
	size_t len = strlen(name);

	return pstrdup(encoding_convert(name, &len));
}
