/* wal2bq run */
#include "commands/commands.h"
#include "runtime/replication.h"

int
command_run(const Config *config)
{
	return replication_run(config, &(RunOptions){.once = config->once});
}
