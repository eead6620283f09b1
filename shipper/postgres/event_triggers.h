/* The optional event triggers of sql/postgres/ddl_messages.sql: their status, and the key that signs their messages. */
#pragma once

#include "common/json.h"
#include "postgres/types.h"

/* Of a logical decoding message. It ends in the version of the message format. */
#define DDL_MESSAGE_PREFIX "wal2bq.1"

typedef enum EventTriggerStatus
{
	EVENT_TRIGGERS_ABSENT,
	EVENT_TRIGGERS_DISABLED,   /* one of them is missing, or is not ENABLE ALWAYS */
	EVENT_TRIGGERS_UNREADABLE, /* the role cannot read the key */
	EVENT_TRIGGERS_ENABLED
} EventTriggerStatus;

/* Zero is EVENT_TRIGGERS_ABSENT. The strings are NULL unless the triggers are enabled. */
typedef struct EventTriggers
{
	EventTriggerStatus status;
	char *secret;  /* in hex */
	char *version; /* changes when a trigger is enabled or disabled */
} EventTriggers;

void event_triggers_clear(EventTriggers *triggers);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EventTriggers, event_triggers_clear)

[[nodiscard]] bool event_triggers_read(Source *source, EventTriggers *triggers, Error *error);

/*
 * Accepts any bytes. Returns the JSON body of a message that these triggers signed in the transaction xid; otherwise
 * NULL, with nothing parsed. The caller releases it.
 */
json_object *event_triggers_verify_message(const EventTriggers *triggers, uint32_t xid, const char *content,
                                           size_t len);
