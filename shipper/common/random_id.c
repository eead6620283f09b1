#include "common/random_id.h"

#include "common/memory.h"

char *
random_id_new(int byte_count)
{
	g_autofree unsigned char *bytes = g_malloc(byte_count);
	Buffer hex = {};

	arc4random_buf(bytes, byte_count);
	buffer_add_hex(&hex, bytes, byte_count);
	return buffer_text(&hex);
}
