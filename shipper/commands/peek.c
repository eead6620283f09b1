/* wal2bq peek */
#include <unistd.h>

#include "commands/commands.h"
#include "postgres/source.h"

int
command_peek(const Config *config)
{
	Error error;
	g_autoptr(Source) source = source_open(config, &error);

	return source != nullptr && source_peek(source, STDOUT_FILENO, &error) ? EXIT_SUCCESS
	                                                                       : command_report_error(&error);
}
