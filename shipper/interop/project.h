/* A Dataform or dbt project over the replicated tables. */
#pragma once

#include "config/config.h"
#include "destination/resource.h"

/* One replicated table, as a model reads it. */
typedef struct Model
{
	const char *name;        /* of the staging model; unique, and valid as a file name */
	const char *description; /* of that model */
	const char *dataset;     /* of the replica or, in append mode, the live view */
	const char *table;       /* in that dataset */
	bool is_live_view;       /* whether that is the live view */
	int64_t freshness;       /* seconds */
	json_object *columns;    /* as in wal2bq_tables, and _is_deleted with soft deletes */
} Model;

#define MODEL_PREFIX "stg_"
#define MODEL_TIME_DESCRIPTION "When the row was last changed or copied."

typedef struct Project
{
	const Config *config;
	const char *directory;
	const char *location;
	const char *staging_dataset;
	json_object *tables; /* the rows of wal2bq_tables */
	GPtrArray *records;  /* of TableRecord, from the journal */

	Buffer content; /* of the next file */
	int model_count;
	int written_count;
	int edited_count; /* files that the user has edited, which are not overwritten */
	Error error;      /* the first; nothing is written after it */
} Project;

/*
 * Appends to content. Every argument is a string: %s inserts it unchanged, %Q in double quotes, as SQLX and YAML both
 * read it, and %J as %Q does, but also escaped for Jinja.
 */
void project_add(Project *project, const char *format, ...);

/* Appends the query that finds the slot's overdue tables. from_format takes a dataset and a table. */
void project_add_overdue_query(Project *project, const char *from_format);

bool project_has_file(const Project *project, const char *path);

/*
 * Writes content below a first line that holds its checksum, and frees content. An existing file whose checksum does
 * not match has been edited, and is not overwritten.
 */
void project_write_file(Project *project, const char *path_format, ...) PRINTF_LIKE(2);

/* Calls write_model for each table that is being replicated. */
void project_write_models(Project *project, void (*write_model)(Project *project, const Model *model));

void project_write_dataform(Project *project);
void project_write_dbt(Project *project);
