/* The files of a Dataform project. */
#include "interop/project.h"
#include "destination/sql.h"

#define CORE_VERSION "3.5.0"
#define FROM_CLAUSE "FROM ${ref(%Q, %Q)}\n"

/* JavaScript, since a declaration in SQLX cannot contain a comment. */
static void
write_declaration(Project *project, const char *file_name, const char *dataset, const char *table)
{
	project_add(project, "declare({\n  database: %Q,\n", project->config->project);
	project_add(project, "  schema: %Q,\n  name: %Q,\n});\n", dataset, table);
	project_write_file(project, "definitions/sources/%s.js", file_name);
}

static void
write_model(Project *project, const Model *model)
{
	write_declaration(project, model->name + strlen(MODEL_PREFIX), model->dataset, model->table);

	project_add(project, "config {\n  type: \"view\",\n  tags: [\"staging\"],\n");
	project_add(project, "  description: %Q,\n  columns: {\n", model->description);
	JSON_ARRAY_EACH (column, model->columns)
		if (json_get_string(column, "description") != nullptr)
			project_add(project, "    %Q: %Q,\n", json_get_string(column, "name"),
			            json_get_string(column, "description"));
	project_add(project, "    _commit_time: %Q,\n  },\n}\n\nSELECT\n", MODEL_TIME_DESCRIPTION);
	JSON_ARRAY_EACH (column, model->columns)
	{
		const char *name = json_get_string(column, "name");
		g_autofree char *quoted = sql_format("%N", name);

		/* The SQLX lexer starts a string or a comment even between backticks, so JavaScript emits such a name. */
		project_add(project, strpbrk(name, "'#-") == nullptr ? "  %s,\n" : "  ${%Q},\n", quoted);
	}
	project_add(project, "  _commit_time\n" FROM_CLAUSE, model->dataset, model->table);
	project_write_file(project, "definitions/staging/%s.sqlx", model->name);
}

void
project_write_dataform(Project *project)
{
	const Config *config = project->config;

	if (!project_has_file(project, "dataform.json"))
	{
		g_autofree char *assertions = g_strdup_printf("%s_assertions", project->staging_dataset);

		project_add(project, "dataformCoreVersion: %Q\ndefaultProject: %Q\n", CORE_VERSION, config->project);
		project_add(project, "defaultLocation: %Q\ndefaultDataset: %Q\n", project->location, project->staging_dataset);
		project_add(project, "defaultAssertionDataset: %Q\n", assertions);
		project_write_file(project, "workflow_settings.yaml");
	}
	write_declaration(project, "wal2bq_tables", config->changes_dataset, "wal2bq_tables");

	project_add(project, "config { type: \"assertion\", tags: [\"staging\"] }\n\n");
	project_add_overdue_query(project, FROM_CLAUSE);
	project_write_file(project, "definitions/assertions/%s_is_current.sqlx", config->slot);

	project_write_models(project, write_model);
}
