/* An OptionReader for each type of value. The comments give the type of the field. */
#pragma once

#include "config/config.h"
#include "config/options.h"

OptionReader value_read_string;   /* char *, checked against the option's syntax */
OptionReader value_read_boolean;  /* bool */
OptionReader value_read_integer;  /* int or int64_t, from min to max */
OptionReader value_read_choice;   /* bool or an enum: min plus the index of the word in the option's argument */
OptionReader value_read_duration; /* double, in seconds */
OptionReader value_read_rate;     /* double, in bytes per second */
OptionReader value_read_window;   /* DailyWindow */
OptionReader value_read_names;    /* GPtrArray * of distinct strings */
OptionReader value_read_pattern;  /* char * */
OptionReader value_read_patterns; /* GPtrArray * of distinct strings */
OptionReader value_read_secret;   /* Secret */
OptionReader value_read_source;   /* SourceSecrets */

/* These are in rules.c. */
OptionReader value_read_freshness; /* int, in seconds */
OptionReader value_read_labels;    /* GPtrArray * of Label */
OptionReader value_read_rules;     /* GPtrArray * of Rule */

#define MODE_CHOICES "merge|append|upsert"
constexpr int MAX_RETENTION_DAYS = 36500;
extern const Syntax dataset_syntax;

[[nodiscard]] bool syntax_check(const Syntax *syntax, const char *text, Error *error);
