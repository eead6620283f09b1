/* wal2bq export: writes a Dataform or dbt project with a staging layer over the replicas. */
#include "commands/commands.h"
#include "commands/tables_view.h"
#include "destination/journal.h"
#include "interop/project.h"

static bool
read_journal(const Config *config, Journal *journal, Error *error)
{
	g_autoptr(ChangesDataset) dataset = changes_dataset_open(config, error);

	return dataset != nullptr && journal_read(dataset, journal, error);
}

int
command_export(const Config *config)
{
	const char *tool = config->arguments->pdata[0];
	bool is_dataform = string_equal(tool, "dataform");
	g_autofree char *staging_dataset = g_strdup_printf("%s_staging", config->dataset ?: config->dataset_prefix ?: "wal2bq");
	Project project = {config, config->arguments->pdata[1], .staging_dataset = staging_dataset};
	g_autofree char *location = nullptr;
	g_autoptr(json_object) tables = nullptr;
	g_auto(Journal) journal = {};

	if (!is_dataform && !string_equal(tool, "dbt"))
		error_set(&project.error, ERROR_USAGE, "cannot export to \"%s\": the choices are dataform and dbt", tool);
	else if (project.directory[0] == '\0')
		error_set(&project.error, ERROR_USAGE, "the directory's name is empty");
	else if ((tables = tables_view_read(config, &location, &project.error)) != nullptr &&
	         read_journal(config, &journal, &project.error))
	{
		project.error.kind = ERROR_NONE;
		project.location = location;
		project.tables = tables;
		project.records = journal.records;
		(is_dataform ? project_write_dataform : project_write_dbt)(&project);
	}
	if (project.error.kind != ERROR_NONE)
		return command_report_error(&project.error);
	log_info("wrote %d files for %d tables in %s, and skipped %d edited files", project.written_count,
	         project.model_count, project.directory, project.edited_count);
	return EXIT_SUCCESS;
}
