#include "interop/project.h"

#include <errno.h>
#include <isa-l/crc.h>
#include <stdio.h>

#include "common/log.h"
#include "config/document.h"
#include "format/utf8.h"
#include "destination/sql.h"
#include "model/column_policy.h"
#include "model/table_status.h"

static uint32_t
compute_checksum(uint32_t seed, const char *string)
{
	return crc32_gzip_refl(seed, (const unsigned char *) string, strlen(string));
}

/*
 * Lower case, since file systems may ignore case. A name that another table could also map to gets a checksum rather
 * than a counter, so that a table added later cannot take over an existing model.
 */
static char *
make_model_name(const char *schema, const char *table)
{
	g_autofree char *raw_name = g_strdup_printf(MODEL_PREFIX "%s__%s", schema, table);
	const char *separator = raw_name + strlen(MODEL_PREFIX) + strlen(schema);
	Buffer name = {};

	for (const char *c = raw_name; *c != '\0'; c++)
		buffer_add_char(&name, g_ascii_isalnum(*c) ? g_ascii_tolower(*c) : '_');
	if (!string_equal(buffer_text(&name), raw_name) || strstr(raw_name + strlen(MODEL_PREFIX), "__") != separator)
		buffer_printf(&name, "_%08x", compute_checksum(compute_checksum(strlen(schema), schema), table));
	return buffer_text(&name);
}

/* The journal decides, not the rules: a model without _is_deleted would show deleted rows as current. */
static bool
has_soft_deletes(const Project *project, const char *schema, const char *table)
{
	ARRAY_EACH (const TableRecord, record, project->records)
		if (record->has_soft_deletes && string_equal(record->schema, schema) && string_equal(record->name, table))
			return true;
	return false;
}

void
project_write_models(Project *project, void (*write_model)(Project *project, const Model *model))
{
	g_autoptr(ColumnPolicy) policy = column_policy_new(project->config, (PolicyLock){});

	JSON_ARRAY_EACH (row, project->tables)
	{
		const char *schema = json_get_string(row, "source_schema");
		const char *table = json_get_string(row, "source_table");
		const char *replica = json_get_string(row, "replica");
		g_auto(GStrv) parts = g_strsplit(replica ?: json_get_string(row, "live_view") ?: "", ".", 2);
		g_autoptr(json_object) columns = json_tokener_parse(json_get_string(row, "columns") ?: "[]");

		if (string_equal(json_get_string(row, "mode"), MEMBER_MODE_NAME))
			continue;
		if (g_strv_length(parts) < 2 || json_get_length(columns) == 0 ||
		    string_equal(json_get_string(row, "state"), table_status_get_name(STATUS_NOT_FOLLOWED)))
		{
			log_info("%s.%s gets no model: it is not being replicated", schema, table);
			continue;
		}

		g_autofree char *name = make_model_name(schema, table);
		g_autofree char *filter = column_policy_get_row_filter(policy, 0, schema, table);
		g_autofree char *description = g_strdup_printf("The rows of %s.%s in PostgreSQL%s%s.", schema, table,
		                                               filter != nullptr ? " where " : "", filter ?: "");
		int64_t freshness = json_get_integer(row, "freshness_seconds");

		if (has_soft_deletes(project, schema, table))
		{
			json_object *column = json_push(columns, json_object_new_object());

			json_put_string(column, "name", IS_DELETED_COLUMN);
			json_put_string(column, "description", IS_DELETED_DESCRIPTION);
		}
		write_model(project, &(Model){name, description, parts[0], parts[1], replica == nullptr, freshness, columns});
		project->model_count++;
	}
}

bool
project_has_file(const Project *project, const char *path)
{
	g_autofree char *full_path = g_strdup_printf("%s/%s", project->directory, path);

	return g_file_test(full_path, G_FILE_TEST_EXISTS);
}

/* Users' projects hold this line. If its wording changed, every exported file would count as edited. */
static char *
add_checksum_line(const char *path, const char *body)
{
	const char *extension = strrchr(path, '.');
	const char *comment_prefix = string_equal(extension, ".js")        ? "//"
	                             : g_str_has_prefix(extension, ".sql") ? "--"
	                                                                   : "#";

	return g_strdup_printf("%s From wal2bq export, which updates this file until you edit it. %08x\n%s", comment_prefix,
	                       compute_checksum(0, body), body);
}

static bool
is_unedited(const char *path)
{
	g_auto(Buffer) content = {};
	const char *newline =
	    document_read_text(path, &content, &(Error){}) ? strchr(buffer_text(&content), '\n') : nullptr;
	g_autofree char *expected = newline != nullptr ? add_checksum_line(path, newline + 1) : nullptr;

	return expected != nullptr && string_equal(expected, content.data);
}

/* Sets errno on failure. */
static bool
write_file(const char *path, const char *content)
{
	g_autofree char *directory = g_path_get_dirname(path);
	FILE *file = g_mkdir_with_parents(directory, 0777) == 0 ? fopen(path, "we") : nullptr;

	if (file == nullptr)
		return false;

	bool ok = fputs(content, file) >= 0;

	return fclose(file) == 0 && ok;
}

void
project_write_file(Project *project, const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);

	g_autofree char *full_path = g_strdup_printf("%s/%s", project->directory, path);
	g_autofree char *full_content = add_checksum_line(path, buffer_text(&project->content));

	buffer_free(&project->content);
	if (project_has_file(project, path) && !is_unedited(full_path))
	{
		log_info("%s has been edited, and is left alone", full_path);
		project->edited_count++;
	}
	else if (project->error.kind == ERROR_NONE && write_file(full_path, full_content))
		project->written_count++;
	else if (project->error.kind == ERROR_NONE)
		error_set(&project->error, ERROR_REPAIR, "could not write %s: %s", full_path, strerror(errno));
}

/* Line breaks and unprintable characters become spaces. */
static void
add_quoted(Buffer *out, const char *string, bool escape_jinja)
{
	buffer_add_char(out, '"');
	for (size_t size; *string != '\0'; string += size)
	{
		uint32_t code = 0xfffd;

		size = utf8_decode(string, strnlen(string, 4), &code) ?: 1;

		/* YAML rejects these unescaped, and the SQLX lexer misparses every escape but \" and \\. */
		if (code < ' ' || (code >= 0x7f && code <= 0x9f) || code == 0x2028 || code == 0x2029 ||
		    (code >= 0xfeff && code <= 0xffff))
			buffer_add_char(out, ' ');
		else if (code == '"' || code == '\\')
			buffer_printf(out, "\\%c", (char) code);
		else if (code == '{' && escape_jinja)
			buffer_add_text(out, "{{ '{' }}");
		else
			buffer_add(out, string, size);
	}
	buffer_add_char(out, '"');
}

void
project_add(Project *project, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	for (const char *c = format; *c != '\0'; c++)
		if (*c != '%')
			buffer_add_char(&project->content, *c);
		else if (*++c == 's')
			buffer_add_text(&project->content, va_arg(arguments, const char *));
		else
			add_quoted(&project->content, va_arg(arguments, const char *), *c == 'J');
	va_end(arguments);
}

void
project_add_overdue_query(Project *project, const char *from_format)
{
	project_add(project, "SELECT source_schema, source_table, state, detail\n");
	project_add(project, from_format, project->config->changes_dataset, "wal2bq_tables");
	sql_add(&project->content, "WHERE slot = %Q AND overdue\n", project->config->slot);
}
