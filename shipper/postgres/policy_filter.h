/*
 * Holds the plugin to the column policy. The plugin selects columns by their names and by the overrides that it was
 * started with, and reports both in "names" lines. The filter consumes those lines, and ends the stream before any row
 * that the policy would select differently; the next stream starts with the new overrides. Not thread-safe.
 */
#pragma once

#include "model/column_policy.h"

typedef struct PolicyFilter PolicyFilter;

/* Call it before column_policy_format_overrides, so that the filter sees every later change. Borrows policy. */
PolicyFilter *policy_filter_new(ColumnPolicy *policy);
void policy_filter_free(PolicyFilter *filter); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PolicyFilter, policy_filter_free)

/* Removes the lines that must not pass. On failure all must be discarded. A no-op if filter is NULL. */
[[nodiscard]] bool policy_filter_apply(PolicyFilter *filter, Buffer *lines, Error *error);

/* The value of the plugin's row-filters option, or NULL if it would be empty. The caller frees it. */
char *policy_filter_format_row_filters(const PolicyFilter *filter);
