/* A table's schema as of one Relation message, which may be older than the catalog. */
#pragma once

#include "format/line.h"
#include "model/column_match.h"
#include "postgres/enum_labels.h"

/* The replica identity and the columns of a Relation message, and what they have been matched to. */
typedef struct MessageLayout
{
	Buffer text; /* as in PgoutputMessage.layout; empty if there was no message */
	char identity;
	GArray *columns; /* of MessageColumn, whose names point into text */
	int *attnums;    /* for each column, as from column_match_find; NULL until they are certain */
	int natts;       /* the table is known to have had this many attributes; it outlasts the message */

	/* The event triggers report each new column, so an ambiguous match may assume that none was added since. */
	bool may_assume_natts;
	bool is_natts_assumed; /* attnums rest on that */
} MessageLayout;

/* Call it after replacing text. */
void message_layout_parse(MessageLayout *layout);
void message_layout_clear(MessageLayout *layout);

/* Whether it lists exactly these, an array of Attribute, with the relation's replica identity. */
bool message_layout_equals(const MessageLayout *layout, const Relation *relation, const GPtrArray *attributes);

/*
 * Sets attnums, or returns why they are not certain. earlier is the table's version from before the message, or NULL if
 * none is known; the table is from after it.
 */
const char *message_layout_match(MessageLayout *layout, const Catalog *catalog, const SelectedTable *table,
                                 const CatalogVersion *earlier);

/* The same for the message of a partition, whose columns can be in another order than the table's. */
const char *message_layout_match_partition(MessageLayout *layout, const Catalog *catalog, const SelectedTable *table,
                                           const Relation *leaf, const CatalogVersion *earlier);

typedef struct RowSchema
{
	RelationSchema schema; /* borrows from the layout and from the catalog */
	int *tuple_indexes;    /* for each column of schema */
	bool needs_projection; /* the tuples have other columns than schema, or another order */
	bool logs_key;         /* by the message's replica identity, an UPDATE or DELETE identifies its row */
	EnumLabels enum_labels;
	PGresult *types;     /* if the catalog lacks one of its types, what schema borrows from instead */
	int *filter_indexes; /* in the tuples, for each attribute of the table's RuleFilter */
	int filter_column_count;
} RowSchema;

void row_schema_clear(RowSchema *row_schema);

/* For a layout that equals attributes, the published ones of the table or of one of its leaves. */
void row_schema_build_current(RowSchema *row_schema, const Catalog *catalog, const SelectedTable *table,
                              const GPtrArray *attributes);

/* For a matched layout. If the rows cannot be described, sets *reason and still returns true. */
[[nodiscard]] bool row_schema_build(RowSchema *row_schema, const Catalog *catalog, const SelectedTable *table,
                                    const MessageLayout *layout, const char **reason, Error *error);

/* Sets filter_indexes, or returns why it cannot. is_current is for a schema from row_schema_build_current. */
const char *row_schema_bind_filter(RowSchema *row_schema, const RuleFilter *filter, const MessageLayout *layout,
                                   bool is_current);

/* Whether the replica identity in leaf_layout has each column of the filter, which is bound to layout. */
bool row_schema_is_filter_in_identity(const RowSchema *row_schema, const MessageLayout *layout,
                                      const MessageLayout *leaf_layout);

/* Append its "shape" object, and its shape line. */
void row_schema_add_object(const RowSchema *row_schema, Buffer *out);
void row_schema_add_line(const RowSchema *row_schema, Buffer *out, const LinePosition *position);
