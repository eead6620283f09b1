#include "compat.h"

#include "commands/defrem.h"
#include "utils/builtins.h"

#include "format/pattern.h"
#include "format/relation_schema.h"
#include "tables/options.h"
#include "values/encoding.h"

typedef struct PatternOption
{
	const char *name;
	size_t offset;
	int max_parts;
} PatternOption;

static const PatternOption pattern_options[] = {
    {"include-tables", offsetof(Selection, include_tables), 2},
    {"exclude-tables", offsetof(Selection, exclude_tables), 2},
    {"include-columns", offsetof(Selection, include_columns), 3},
    {"exclude-columns", offsetof(Selection, exclude_columns), 3},
    {"text-columns", offsetof(Selection, text_columns), 3},
    {"described-columns", offsetof(Selection, described_columns), 3},
};

static const char **
get_pattern_member(Options *options, const PatternOption *option)
{
	return (const char **) ((char *) &options->selection + option->offset);
}

static const char *
get_required_value(DefElem *option)
{
	if (option->arg == nullptr || defGetString(option)[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" needs a value", option->defname));
	return pstrdup(defGetString(option));
}

static const char *
parse_pattern_list(DefElem *option, int max_parts)
{
	const char *list = get_required_value(option);
	const char *error = pattern_check_list(list, max_parts);

	if (error)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" has an invalid pattern: %s", option->defname, error),
		        errhint("Specify a comma-separated list of %s, where * matches any text.",
		                max_parts == 2 ? "schema.table" : "schema.table.column"));
	return list;
}

static bool
parse_boolean(DefElem *option)
{
	bool value = true;

	if (option->arg && !parse_bool(defGetString(option), &value))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be true or false, not \"%s\"", option->defname, defGetString(option)));
	return value;
}

static void
check_format_version(DefElem *option)
{
	const char *requested_version = get_required_value(option);

	if (strcmp(requested_version, psprintf("%d", FORMAT_VERSION)) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("the wal2bq plugin writes format version %d, not %s", FORMAT_VERSION, requested_version),
		        errhint("Install the plugin and the shipper from the same release."));
}

static void
parse_option(Options *options, DefElem *option)
{
	for (size_t i = 0; i < lengthof(pattern_options); i++)
		if (strcmp(option->defname, pattern_options[i].name) == 0)
		{
			*get_pattern_member(options, &pattern_options[i]) =
			    parse_pattern_list(option, pattern_options[i].max_parts);
			return;
		}

	if (strcmp(option->defname, "publication") == 0)
		options->publication = get_required_value(option);
	else if (strcmp(option->defname, "readable-only") == 0)
		options->readable_only = parse_boolean(option);
	else if (strcmp(option->defname, "include-children") == 0)
		options->include_children = parse_boolean(option);
	else if (strcmp(option->defname, "report-names") == 0)
		options->report_names = parse_boolean(option);
	else if (strcmp(option->defname, "column-overrides") == 0)
		options->column_overrides = overrides_parse(get_required_value(option));
	else if (strcmp(option->defname, "row-filters") == 0)
		options->row_filters = conditions_parse(get_required_value(option));
	else if (strcmp(option->defname, "format-version") == 0)
		check_format_version(option);
	else
		ereport(
		    ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("option \"%s\" is unknown", option->defname),
		    errhint("The options are include-tables, exclude-tables, include-columns, exclude-columns, "
		            "text-columns, described-columns, column-overrides, report-names, publication, include-children, "
		            "row-filters, readable-only and format-version."));
}

void
options_parse(Options *options, List *option_list)
{
	*options = (Options){};
	for (int i = 0; i < list_length(option_list); i++)
	{
		DefElem *option = list_nth_node(DefElem, option_list, i);

		for (int j = 0; j < i; j++)
			if (strcmp(option->defname, list_nth_node(DefElem, option_list, j)->defname) == 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				        errmsg("option \"%s\" is given more than once", option->defname));
		parse_option(options, option);
	}
}

void
options_convert_to_utf8(Options *options)
{
	for (size_t i = 0; i < lengthof(pattern_options); i++)
	{
		const char **list = get_pattern_member(options, &pattern_options[i]);

		if (*list)
			*list = encoding_convert_name(*list);
	}
}
