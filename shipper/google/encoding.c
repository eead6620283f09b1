/* Percent-encoding and base64, for URLs, headers and tokens. */
#include "google/http.h"

#include <openssl/evp.h>

void
url_add_escaped(Buffer *out, const char *text)
{
	g_autofree char *escaped = g_uri_escape_string(text ?: "", nullptr, false);

	buffer_add_text(out, escaped);
}

void
url_add_field(Buffer *out, const char *name, const char *value)
{
	if (value == nullptr)
		return;
	if (out->len > 0 && out->data[out->len - 1] != '?')
		buffer_add_char(out, '&');
	buffer_printf(out, "%s=", name);
	url_add_escaped(out, value);
}

void
base64url_encode(Buffer *out, const void *bytes, size_t length)
{
	g_autofree char *text = g_base64_encode(bytes, length);

	buffer_add(out, g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_'), strcspn(text, "="));
}

bool
base64_decode(Buffer *out, const char *text)
{
	int length = strcspn(text, "=");
	int padding = -length & 3;
	g_autofree char *padded = g_strdup_printf("%.*s%.*s", length, text, padding, "===");
	unsigned char *bytes = (unsigned char *) buffer_reserve(out, length + padding);

	if (EVP_DecodeBlock(bytes, (unsigned char *) padded, length + padding) < padding || padding == 3)
		return false;
	out->len += length * 3 / 4;
	return true;
}
