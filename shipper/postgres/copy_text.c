#include "postgres/copy_text.h"

static char *
find_byte(char *start, char *end, char byte)
{
	return memchr(start, byte, end - start) ?: end;
}

/* COPY TO writes no octal or hex escapes. */
static char
unescape_byte(char byte)
{
	static const char letters[] = "bfnrtv";
	const char *letter = memchr(letters, byte, sizeof(letters) - 1);

	return letter != nullptr ? "\b\f\n\r\t\v"[letter - letters] : byte;
}

/* Returns the new end. */
static char *
unescape_cell(char *backslash, char *end)
{
	char *out = backslash;

	while (backslash + 1 < end)
	{
		char *run = backslash + 2;

		*out++ = unescape_byte(backslash[1]);
		backslash = find_byte(run, end, '\\');
		memmove(out, run, backslash - run);
		out += backslash - run;
	}
	return out;
}

bool
copy_text_split_row(char *row, size_t len, Cell *cells, int count)
{
	if (len == 0 || row[len - 1] != '\n')
		return false;

	char *end = row + len - 1;
	char *backslash = find_byte(row, end, '\\');

	for (int i = 0; i < count; i++)
	{
		char *tab = find_byte(row, end, '\t');

		if ((tab == end) != (i == count - 1))
			return false;
		if (backslash >= tab)
			cells[i] = (Cell){CELL_TEXT, row, tab - row};
		else
		{
			bool is_null = tab - row == 2 && backslash == row && row[1] == 'N';

			cells[i] =
			    is_null ? (Cell){.state = CELL_NULL} : (Cell){CELL_TEXT, row, unescape_cell(backslash, tab) - row};
			backslash = find_byte(tab, end, '\\');
		}
		row = tab + 1;
	}
	return count > 0 || len == 1;
}
