/* The files of a dbt project. dbt runs its YAML through Jinja, so every value there is escaped with %J. */
#include "interop/project.h"
#include "destination/sql.h"

#define FROM_CLAUSE "FROM {{ source(%Q, %Q) }}\n"

static void
add_source(Project *project, const char *dataset, const char *table)
{
	project_add(project, "version: 2\n\nsources:\n  - name: %J\n", dataset);
	project_add(project, "    database: %J\n    tables:\n      - name: %J\n", project->config->project, table);
}

/* From the watermarks in wal2bq_tables, so that a table with no recent change does not look stale. */
static void
add_freshness(Project *project, const Model *model)
{
	g_autofree char *qualified_name = g_strdup_printf("%s.%s", model->dataset, model->table);
	int minutes = (int) MAX(60, 2 * model->freshness / 60);
	g_auto(Buffer) query = {};

	sql_add(&query, "SELECT MAX(%s) FROM ", model->is_live_view ? "log_time" : "replica_time");
	sql_add_table(&query, project->config->project, project->config->changes_dataset, "wal2bq_tables");
	sql_add(&query, " WHERE %s = %Q", model->is_live_view ? "live_view" : "replica", qualified_name);
	project_add(project, "        config:\n          loaded_at_query: %J\n          freshness:\n", buffer_text(&query));
	buffer_printf(&project->content, "            warn_after: {count: %d, period: minute}\n", minutes);
}

static void
write_model(Project *project, const Model *model)
{
	add_source(project, model->dataset, model->table);
	add_freshness(project, model);
	project_add(project, "\nmodels:\n  - name: %J\n    description: %J\n    columns:\n", model->name,
	            model->description);
	JSON_ARRAY_EACH (column, model->columns)
	{
		project_add(project, "      - name: %J\n", json_get_string(column, "name"));
		if (json_get_string(column, "description") != nullptr)
			project_add(project, "        description: %J\n", json_get_string(column, "description"));
	}
	project_add(project, "      - name: %J\n        description: %J\n", "_commit_time", MODEL_TIME_DESCRIPTION);
	project_write_file(project, "models/staging/%s.yml", model->name);

	project_add(project, "SELECT\n");
	JSON_ARRAY_EACH (column, model->columns)
		sql_add(&project->content, "  %N,\n", json_get_string(column, "name"));
	project_add(project, "  _commit_time\n" FROM_CLAUSE, model->dataset, model->table);
	project_write_file(project, "models/staging/%s.sql", model->name);
}

void
project_write_dbt(Project *project)
{
	/* In an existing project, a new profiles.yml would shadow the user's own. */
	if (!project_has_file(project, "dbt_project.yml"))
	{
		project_add(project, "name: wal2bq\nprofile: wal2bq\nmodels:\n  wal2bq:\n    +materialized: view\n");
		project_write_file(project, "dbt_project.yml");

		project_add(project, "wal2bq:\n  target: default\n  outputs:\n    default:\n      type: bigquery\n");
		project_add(project, "      method: oauth\n      threads: 4\n      project: %J\n", project->config->project);
		project_add(project, "      dataset: %J\n      location: %J\n", project->staging_dataset, project->location);
		project_write_file(project, "profiles.yml");
	}
	add_source(project, project->config->changes_dataset, "wal2bq_tables");
	project_write_file(project, "models/staging/wal2bq_tables.yml");

	project_add_overdue_query(project, FROM_CLAUSE);
	project_write_file(project, "tests/%s_is_current.sql", project->config->slot);

	project_write_models(project, write_model);
}
