/* Removes the records of tables that are no longer replicated, and of which BigQuery stores nothing. */
#pragma once

#include "destination/journal.h"

/*
 * Deletes them from the journal's table, and then from journal. Call it at startup, in the journal's own epoch, once no
 * job of a predecessor is running. After an error, journal is unchanged.
 */
[[nodiscard]] bool obsolete_records_remove(ChangesDataset *dataset, Journal *journal, Error *error);
