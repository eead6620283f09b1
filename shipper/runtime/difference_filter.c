#include "runtime/difference_filter.h"

#include <openssl/evp.h>

#include "destination/canonical.h"
#include "format/digits.h"
#include "model/copy_progress.h"

/* One thread's state for one batch of lines. */
typedef struct RowMatcher
{
	const RowHashes *hashes;
	Layout *layout;
	EVP_MD *sha256;
	EVP_MD_CTX *digest;
	Line line;
	Buffer text;
} RowMatcher;

static void
row_matcher_clear(RowMatcher *matcher)
{
	layout_free(matcher->layout);
	EVP_MD_free(matcher->sha256);
	EVP_MD_CTX_free(matcher->digest);
	line_clear(&matcher->line);
	buffer_free(&matcher->text);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RowMatcher, row_matcher_clear)

/* -1 if the line matches no stored row. A line that cannot be hashed is uploaded, which is always correct. */
static int64_t
find_row_id(RowMatcher *matcher, const char *start, const char *end)
{
	Line *line = &matcher->line;
	unsigned char digest[EVP_MAX_MD_SIZE];

	if (matcher->digest == nullptr || !line_scan(matcher->layout, start, end, line) || line->head.op != OP_COPY)
		return -1;
	matcher->text.len = 0;
	canonical_row_add(&matcher->text, matcher->layout, line, false);
	if (matcher->hashes->includes_leaf)
		buffer_add_integer(&matcher->text, line->leaf);
	if (!EVP_DigestInit_ex(matcher->digest, matcher->sha256, nullptr) ||
	    !EVP_DigestUpdate(matcher->digest, matcher->text.data, matcher->text.len) ||
	    !EVP_DigestFinal_ex(matcher->digest, digest, nullptr))
		return -1;
	return row_hashes_find_id(matcher->hashes, digest);
}

int
difference_filter_lines(const RowHashes *hashes, const TableSchema *schema, const char *lines, size_t length,
                        Buffer *out)
{
	g_auto(RowMatcher)
	    matcher = {hashes, canonical_layout_new(schema), EVP_MD_fetch(nullptr, "SHA256", nullptr), EVP_MD_CTX_new()};
	g_auto(Buffer) match_list = {};
	const char *end = lines + length;
	int matched_count = 0;
	LineHead head;

	for (const char *line = lines; line < end; line = head.next)
	{
		bool is_parsed = line_parse_head(line, end, &head);

		g_assert(is_parsed);

		int64_t id = find_row_id(&matcher, line, end);

		if (id < 0)
		{
			buffer_add(out, line, head.next - line);
			continue;
		}

		/* The list takes the position of its first row, which is not uploaded. */
		if (matched_count++ == 0)
		{
			line_start_synthetic(&match_list, "copy", head.pos, line_parse_time(head.commit_time), DIFFERENCE_NO_LEAF);
			buffer_add_text(&match_list, ",\"_key\":\"");
		}
		buffer_add_char(&match_list, matched_count == 1 ? '#' : ',');
		buffer_add_integer(&match_list, id);
	}
	if (matched_count > 0)
		buffer_printf(out, "%s\"}\n", buffer_text(&match_list));
	return matched_count;
}
