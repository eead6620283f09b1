/* The rewriting of lines that hashes columns. As many lines must come out as went in. */
#include "fuzz.h"

#include "postgres/column_hasher.h"

static size_t
count_lines(const char *text, size_t len)
{
	size_t count = 0;

	for (size_t i = 0; i < len; i++)
		count += text[i] == '\n';
	return count;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Config config = {.hash_key = "key"};
	g_autoptr(ColumnHasher) hasher = column_hasher_new(&config);
	g_auto(Buffer) out = {};
	Error error;

	if (column_hasher_hash_lines(hasher, (const char *) data, size, &out, &error))
		assert(count_lines(out.data, out.len) == count_lines((const char *) data, size));
	return 0;
}
