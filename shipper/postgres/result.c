#include "postgres/result.h"

#include "format/utf8.h"

const char *
result_get_string(const PGresult *result, int row, const char *column)
{
	/* PQfnumber would allocate on every call. */
	for (int i = 0; i < PQnfields(result) && row < PQntuples(result); i++)
		if (strcmp(PQfname(result, i), column) == 0)
			return PQgetisnull(result, row, i) ? nullptr : PQgetvalue(result, row, i);
	return nullptr;
}

int64_t
result_get_integer(const PGresult *result, int row, const char *column)
{
	return strtoll(result_get_string(result, row, column) ?: "0", nullptr, 10);
}

bool
result_get_boolean(const PGresult *result, int row, const char *column)
{
	return string_equal(result_get_string(result, row, column), "t");
}

Lsn
result_get_lsn(const PGresult *result, int row, const char *column)
{
	return lsn_parse(result_get_string(result, row, column) ?: "");
}

int
result_find_row(const PGresult *result, const char *column, Oid oid)
{
	int low = 0;

	for (int high = PQntuples(result); low < high;)
	{
		int middle = low + (high - low) / 2;

		if (result_get_integer(result, middle, column) < oid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

Lsn
lsn_parse(const char *string)
{
	char *slash;
	Lsn high = strtoul(string, &slash, 16);

	return *slash == '/' ? high << 32 | strtoul(slash + 1, nullptr, 16) : 0;
}

char *
string_escape_invalid(const char *string)
{
	Buffer escaped = {};

	utf8_add_escaped(&escaped, string, strlen(string));
	return buffer_text(&escaped);
}

bool
error_set_cause(Error *error, ErrorKind kind, const char *action, const char *cause)
{
	g_auto(Buffer) line = {};

	buffer_printf(&line, "could not %s: ", action);
	for (; *cause != '\0'; cause++)
		if (!g_ascii_isspace(cause[0]))
			buffer_add_char(&line, cause[0]);
		else if (cause[1] != '\0' && !g_ascii_isspace(cause[1]))
			buffer_add_char(&line, ' ');

	g_autofree char *message = string_escape_invalid(buffer_text(&line));

	return error_set(error, kind, "%s", message);
}

static char *
quote_string(const char *string, const char *quote, const char *escaped_quote)
{
	g_auto(GStrv) parts = g_strsplit(string, quote, -1);
	g_autofree char *escaped = g_strjoinv(escaped_quote, parts);

	return g_strconcat(quote, escaped, quote, nullptr);
}

char *
quote_identifier(const char *name)
{
	return quote_string(name, "\"", "\"\"");
}

char *
quote_literal(const char *string)
{
	return quote_string(string, "'", "''");
}
