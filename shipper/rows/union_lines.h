/* Turns the lines of a union's member into those of the union. */
#pragma once

#include "rows/rows.h"

typedef struct MemberTag
{
	Oid leaf;         /* replaces each line's _leaf */
	char *source;     /* the value of the first column */
	char *key_prefix; /* precedes each _key and _old_key */
} MemberTag;

static inline void
member_tag_clear(MemberTag *tag)
{
	g_free(tag->source);
	g_free(tag->key_prefix);
}

/* Appends the lines with the tag. field names the new column; NULL omits it. line_scan rejects a malformed line. */
void union_lines_add(Buffer *out, Span lines, const char *field, const MemberTag *tag);
