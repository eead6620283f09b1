/* The server's identity, WAL position and timeline history. */
#pragma once

#include "postgres/types.h"

/* On an idle primary with unflushed WAL, waits up to a few times wal_writer_delay for the flush. */
[[nodiscard]] bool source_get_server_info(Source *source, ServerInfo *server, Error *error);

/* The LSN at which the server switched away from an earlier timeline; 0 if that timeline is not in its history. */
[[nodiscard]] bool source_get_timeline_end(Source *source, uint32_t timeline, Lsn *end, Error *error);
