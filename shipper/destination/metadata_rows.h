/* Writes rows to the journal and the dead-letter table. */
#pragma once

#include "destination/changes_dataset.h"

/* Each adds a member to the last line, or starts a line; the caller ends it. NULL, and a time of 0, add nothing. */
void metadata_add_string(Buffer *lines, const char *name, const char *value);
void metadata_add_integer(Buffer *lines, const char *name, int64_t value);
void metadata_add_time(Buffer *lines, const char *name, int64_t time);

/* Appends the lines. No line becomes visible before an earlier one. */
[[nodiscard]] bool metadata_append_lines(ChangesDataset *dataset, const MetadataTable *table, const Buffer *lines,
                                         bool *used_load_job, Error *error);
