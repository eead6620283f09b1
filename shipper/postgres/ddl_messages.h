/* Converts the messages of the event triggers to lines. The decoder has one, if the stream includes messages. */
#pragma once

#include "format/line.h"
#include "postgres/catalog.h"
#include "postgres/pgoutput_message.h"

typedef struct DdlMessages DdlMessages;

/* Returns a reference to a catalog that holds the relation, and reflects the stream's present transaction. */
typedef Catalog *CatalogGetter(void *context, Oid oid, Error *error);

/* The lines are appended to out. */
DdlMessages *ddl_messages_new(Source *source, Buffer *out, CatalogGetter *get_catalog, void *context);
void ddl_messages_free(DdlMessages *messages); /* takes NULL */

void ddl_messages_begin_transaction(DdlMessages *messages, Lsn commit_lsn, uint32_t xid);

/* message is of type 'M'. One that the triggers did not sign is ignored. */
[[nodiscard]] bool ddl_messages_decode(DdlMessages *messages, const PgoutputMessage *message,
                                       const LinePosition *position, Error *error);

/* As version_history_find, but the statements that the present transaction has reported count too. */
CatalogVersion *ddl_messages_find_version(const DdlMessages *messages, Oid oid);

/* Appends the line that must precede rows whose layout has an assumed_natts. */
void ddl_messages_add_assumption(DdlMessages *messages, Oid oid, int natts, const LinePosition *position);
