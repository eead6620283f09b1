#include "model/key_set.h"

#include "model/dead_letters.h"

KeySet *
key_set_new(const char *table)
{
	KeySet *keys = g_atomic_rc_box_new0(KeySet);

	*keys = (KeySet){g_strdup(table), g_array_new(false, false, sizeof(int64_t))};
	return keys;
}

KeySet *
key_set_ref(KeySet *keys)
{
	return keys != nullptr ? g_atomic_rc_box_acquire(keys) : nullptr;
}

static void
clear_keys(void *data)
{
	KeySet *keys = data;

	g_free(keys->table);
	g_array_unref(keys->digests);
}

void
key_set_unref(KeySet *keys)
{
	if (keys != nullptr)
		g_atomic_rc_box_release_full(keys, clear_keys);
}

void
key_set_add(KeySet *keys, const char *key, size_t length)
{
	g_array_append_vals(keys->digests, &(int64_t){dead_letter_hash_key(key, length)}, 1);
}

static int
compare_digests(const void *left, const void *right)
{
	int64_t x = *(const int64_t *) left;
	int64_t y = *(const int64_t *) right;

	return (x > y) - (x < y);
}

void
key_set_sort(KeySet *keys)
{
	g_array_sort(keys->digests, compare_digests);
}

bool
key_set_has_digest(const KeySet *keys, int64_t digest)
{
	return keys->digests->len > 0 &&
	       bsearch(&digest, keys->digests->data, keys->digests->len, sizeof(digest), compare_digests) != nullptr;
}

bool
key_set_may_contain(const KeySet *keys, const char *key, size_t length)
{
	size_t suffix_length = strlen("@") + POS_DIGITS;

	return key_set_has_digest(keys, dead_letter_hash_key(key, length)) ||
	       (length >= suffix_length && key[length - suffix_length] == '@' &&
	        key_set_has_digest(keys, dead_letter_hash_key(key, length - suffix_length)));
}
