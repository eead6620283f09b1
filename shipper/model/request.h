/* What the commands ask of the service, which may run on another machine. */
#pragma once

#include "common/memory.h"
#include "model/watermark.h"

typedef enum RequestKind
{
	REQUEST_UNKNOWN, /* from a later release; it is removed unserved */
	REQUEST_RESYNC,
	REQUEST_ERASE,
	REQUEST_REPAIR,      /* key names a table in the changes dataset, with the keys of the rows to replace */
	REQUEST_RESYNC_LEAF, /* key is the OID of a partition or an inheritance child */
	REQUEST_ADD_BILL,    /* key is the number of bytes that a command's queries of the table have billed */
	REQUEST_REPLACE_SLOT /* permits that if decoding fails below the LSN of below; complete once the stream is there */
} RequestKind;

typedef struct AdminRequest
{
	char *id;
	RequestKind kind;
	char *base_name; /* of the table; NULL is every table. An erase request has one, and a key */
	char *key;
	Watermark below; /* the key had no row here; a later row with that key is not erased */
} AdminRequest;

/* Copies the strings. below starts as WATERMARK_NONE. */
AdminRequest *admin_request_new(const char *id, RequestKind kind, const char *base_name, const char *key);
AdminRequest *admin_request_copy(const AdminRequest *request);
void admin_request_free(AdminRequest *request);
