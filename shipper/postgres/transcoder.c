#include "postgres/transcoder.h"

#include "format/utf8.h"

constexpr unsigned MAX_CACHED_CHARACTERS = 1 << 15;

struct Transcoder
{
	Source *source;
	int encoding;
	GHashTable *cache; /* from a character's bytes in the database's encoding, at most four, to a GByteArray of UTF-8 */
};

Transcoder *
transcoder_new(Source *source, const Connection *connection)
{
	const char *encoding = PQparameterStatus(connection->pg, "server_encoding");

	if (!connection->is_utf8 || string_equal(encoding, "UTF8"))
		return nullptr;

	GHashTable *cache = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) g_byte_array_unref);

	return g_memdup2(&(Transcoder){source, pg_char_to_encoding(encoding), cache}, sizeof(Transcoder));
}

void
transcoder_free(Transcoder *transcoder)
{
	if (transcoder != nullptr)
		g_hash_table_unref(transcoder->cache);
	g_free(transcoder);
}

static GByteArray *
convert_on_server(Source *source, const char *bytes, size_t len, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);
	g_auto(Buffer) hex = {};
	g_auto(Buffer) utf8 = {};

	if (session == nullptr)
		return nullptr;
	buffer_add_hex(&hex, bytes, len);

	const char *sql = "SELECT convert_from(decode($1, 'hex'), getdatabaseencoding())";
	g_autoptr(PGresult) result = connection_query(session->connection, "convert a character to UTF-8", sql,
	                                              PARAMETERS(buffer_text(&hex)), error);

	if (result != nullptr)
		buffer_add_text(&utf8, PQgetvalue(result, 0, 0));
	else if (connection_has_sqlstate(session->connection, "22"))
		utf8_add_unmappable(&utf8, bytes, len);
	else
		return nullptr;
	return g_byte_array_append(g_byte_array_new(), (const guint8 *) utf8.data, utf8.len);
}

static const GByteArray *
convert_character(Transcoder *transcoder, const char *bytes, size_t len, Error *error)
{
	uint32_t code = 0;

	for (size_t i = 0; i < len; i++)
		code = code << 8 | (unsigned char) bytes[i];

	GByteArray *sequence = g_hash_table_lookup(transcoder->cache, GUINT_TO_POINTER(code));

	if (sequence != nullptr || (sequence = convert_on_server(transcoder->source, bytes, len, error)) == nullptr)
		return sequence;
	if (g_hash_table_size(transcoder->cache) == MAX_CACHED_CHARACTERS)
		g_hash_table_remove_all(transcoder->cache);
	g_hash_table_insert(transcoder->cache, GUINT_TO_POINTER(code), sequence);
	return sequence;
}

/* In every server encoding, a byte below 128 is ASCII at any offset. */
bool
transcoder_convert(Transcoder *transcoder, Buffer *out, const char *text, size_t len, Error *error)
{
	for (const char *end = text + len;;)
	{
		size_t step = utf8_measure_ascii_prefix(text, end - text);

		buffer_add(out, text, step);
		if ((text += step) == end)
			return true;
		step = PQmblen(text, transcoder->encoding);
		step = MIN(step, (size_t) (end - text));

		const GByteArray *sequence = convert_character(transcoder, text, step, error);

		if (sequence == nullptr)
			return false;
		buffer_add(out, sequence->data, sequence->len);
		text += step;
	}
}
