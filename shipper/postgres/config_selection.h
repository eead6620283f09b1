/* The tables and columns that the configuration selects, as a Selection and therefore as the plugin's options. */
#pragma once

#include "config/config.h"
#include "format/selection.h"

Selection selection_from_config(const Config *config);
void selection_clear(Selection *selection);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_clear)

/* Whether any table can be insert-only. */
bool selection_has_insert_only(const Config *config);
