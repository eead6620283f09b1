#include "condition.h"

#include <strings.h>

#include "digits.h"

typedef enum TokenKind
{
	TOKEN_END,
	TOKEN_WORD,
	TOKEN_QUOTED_NAME,
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_SYMBOL,
	TOKEN_UNTERMINATED
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	const char *start;
	const char *end;
} Token;

static const char digits[] = "0123456789";

static char
fold_case(char c)
{
	return c >= 'A' && c <= 'Z' ? (char) (c - 'A' + 'a') : c;
}

static bool
is_letter(char c)
{
	return (fold_case(c) >= 'a' && fold_case(c) <= 'z') || c == '_' || (unsigned char) c >= 0x80;
}

static Token
read_quoted_token(const char *start)
{
	const char *end = start;

	/* A doubled quote continues the token. */
	while (*end == *start)
	{
		if ((end = strchr(end + 1, *start)) == nullptr)
			return (Token){TOKEN_UNTERMINATED, start, start + strlen(start)};
		end++;
	}
	return (Token){*start == '"' ? TOKEN_QUOTED_NAME : TOKEN_STRING, start, end};
}

static Token
read_token(const char *cursor)
{
	const char *start = cursor + strspn(cursor, " \t\n\r\f");
	const char *end = start;

	if (*start == '\0')
		return (Token){TOKEN_END, start, start};
	if (*start == '"' || *start == '\'')
		return read_quoted_token(start);
	if (is_digit(*start) || (*start == '.' && is_digit(start[1])))
	{
		end += strspn(end, digits);
		return (Token){TOKEN_NUMBER, start, *end == '.' ? end + 1 + strspn(end + 1, digits) : end};
	}
	if (!is_letter(*start))
		return (Token){TOKEN_SYMBOL, start, start + 1};
	while (is_letter(*end) || is_digit(*end))
		end++;
	return (Token){TOKEN_WORD, start, end};
}

/* Whether the token is this identifier: a word in lower case, or a quoted name without its quotes. */
static bool
matches_identifier(Token token, const char *name)
{
	bool is_quoted = token.kind == TOKEN_QUOTED_NAME;

	if (!is_quoted && token.kind != TOKEN_WORD)
		return false;
	for (const char *c = token.start + is_quoted; c < token.end - is_quoted; c += *c == '"' ? 2 : 1)
		if (*name++ != (is_quoted ? *c : fold_case(*c)))
			return false;
	return *name == '\0';
}

static bool
is_keyword(Token token, const char *keyword)
{
	return token.kind == TOKEN_WORD && matches_identifier(token, keyword);
}

static const char *
check_token(Token token)
{
	if (token.kind == TOKEN_UNTERMINATED)
		return "it has an unterminated quote";
	if (token.kind == TOKEN_WORD && fold_case(token.end[-1]) == 'e' && *token.end == '\'')
		return "it has an E'...' string; use a standard string, with a space before it";
	if (is_keyword(token, "select") || is_keyword(token, "table") ||
	    (is_keyword(token, "values") && *read_token(token.end).start == '('))
		return "it has a subquery";
	if (token.kind != TOKEN_SYMBOL)
		return nullptr;
	if (strncmp(token.start, "--", 2) == 0 || strncmp(token.start, "/*", 2) == 0)
		return "it has a comment";
	if (*token.start == '.')
		return "it has a qualified name; use only the table's columns and built-in functions";
	return strchr(";$\\", *token.start) != nullptr ? "it has ; or $ or \\ outside quotes" : nullptr;
}

const char *
condition_check(const char *condition)
{
	int depth = 0;

	if (read_token(condition).kind == TOKEN_END)
		return "it is empty";
	for (Token token = read_token(condition); token.kind != TOKEN_END && depth >= 0; token = read_token(token.end))
	{
		const char *reason = check_token(token);

		if (reason != nullptr)
			return reason;
		depth += (*token.start == '(') - (*token.start == ')');
	}
	return depth != 0 ? "its parentheses are unbalanced" : nullptr;
}

const char *
condition_find_end(const char *text)
{
	Token token = read_token(text);

	while (token.kind != TOKEN_END && *token.start != ';')
		token = read_token(token.end);
	return token.start;
}

bool
condition_uses_column(const char *condition, const char *column)
{
	bool is_type_name = false;

	for (Token token = read_token(condition); token.kind != TOKEN_END; token = read_token(token.end))
	{
		char next = *read_token(token.end).start;

		/* A function's name precedes a parenthesis, and the type of a literal its string. */
		if (!is_type_name && next != '(' && next != '\'' && matches_identifier(token, column))
			return true;
		is_type_name =
		    is_keyword(token, "as") || (*token.start == ':' && token.start > condition && token.start[-1] == ':');
	}
	return false;
}

static bool
contains_word(Token string, const char *word)
{
	size_t len = strlen(word);

	for (const char *c = string.start + 1; c + len < string.end; c++)
		if (!is_letter(c[-1]) && strncasecmp(c, word, len) == 0 && !is_letter(c[len]))
			return true;
	return false;
}

bool
condition_has_relative_time(const char *condition)
{
	for (Token token = read_token(condition); token.kind != TOKEN_END; token = read_token(token.end))
		if (token.kind == TOKEN_STRING && (contains_word(token, "now") || contains_word(token, "today") ||
		                                   contains_word(token, "tomorrow") || contains_word(token, "yesterday")))
			return true;
	return false;
}

void
condition_describe_column(struct Buffer *out, const char *name, int attnum, uint32_t type, uint32_t collation)
{
	const uint32_t numbers[] = {attnum, type, collation};

	if (out->len > 0)
		buffer_add_char(out, ',');
	buffer_add_text(out, name);
	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
	{
		buffer_add_char(out, ':');
		buffer_add_integer(out, numbers[i]);
	}
}
