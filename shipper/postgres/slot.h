/* Replication slots. */
#pragma once

#include "config/config.h"
#include "postgres/types.h"

#define WAL_LEVEL_HINT                                                                                                 \
	"Run: ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL. On Amazon RDS set rds.logical_replication "   \
	"to 1; on Cloud SQL set cloudsql.logical_decoding to on."

typedef struct SlotInfo
{
	bool exists;
	bool is_active;
	Decoder decoder;
	Lsn confirmed_lsn;
	int64_t retained_bytes;
	int64_t clock;                 /* the server's, in milliseconds since 1970 */
	char invalidation_reason[128]; /* empty while the slot is usable */
} SlotInfo;

/* Fails if the slot belongs to another database or output plugin. */
[[nodiscard]] bool source_get_slot_info(Source *source, SlotInfo *slot, Error *error);

/* Called with the confirmed_flush_lsn that a slot will have, before it exists. A failure prevents its creation. */
typedef bool SlotCreationHook(Lsn start, void *context, Error *error);

/* Makes the slot a failover slot, if the server has them. Idempotent. */
[[nodiscard]] bool source_enable_slot_failover(Source *source, Error *error);

/* The rest is internal to this module. */

typedef struct ExportedSnapshot
{
	Lsn position; /* the snapshot sees exactly the commits below it */
	char name[64];
} ExportedSnapshot;

/* Follows the wait for a snapshot. */
typedef struct WaitObserver
{
	/* Called about once a second. reason is NULL if it is unknown. Returning false ends the wait with ERROR_STOPPED. */
	bool (*report)(void *context, const char *reason);
	void *context;
} WaitObserver;

/* As source_get_slot_info, but accepts either decoder. */
[[nodiscard]] bool slot_read_info(Source *source, SlotInfo *slot, Error *error);

[[nodiscard]] bool slot_create(Source *source, SlotCreationHook *hook, void *context, Lsn *start, Error *error);

/* Creates a temporary slot. It and the snapshot last until the returned connection is closed. observer may be NULL. */
[[nodiscard]] struct Connection *slot_export_snapshot(Source *source, const WaitObserver *observer,
                                                      ExportedSnapshot *snapshot, Error *error);

/* Copies the slot to one that lasts as long as the connection, and returns its name. The caller frees it. */
[[nodiscard]] char *slot_copy_to_temporary(Source *source, struct Connection *connection, Error *error);

/* Opens a replication connection and, if load_plugin is set, loads the output plugin. Waits for no transaction. */
[[nodiscard]] bool slot_test_replication(Source *source, bool load_plugin, Error *error);

/* Adds a hint to the error of a command that opened or created a slot. Returns false. */
bool slot_add_hint(Source *source, const struct Connection *connection, Error *error);
