#include "postgres/event_triggers.h"

#include <openssl/crypto.h>

#include "postgres/session.h"

static const char event_triggers_sql[] = {
#embed "postgres/event_triggers.sql" suffix(, )
    0};

static const char action[] = "read the event triggers";

constexpr int TRIGGER_COUNT = 3;
constexpr size_t MAC_BYTES = 32;

/* As in ddl_messages.sql. */
constexpr size_t SECRET_BYTES = 64;
constexpr size_t MAX_BODY_BYTES = 16 << 20;

void
event_triggers_clear(EventTriggers *triggers)
{
	g_free(triggers->secret);
	g_free(triggers->version);
	*triggers = (EventTriggers){};
}

/* An error from the server, such as a missing object or privilege, must not stop the stream. */
static bool
read_key(Connection *connection, EventTriggers *triggers, Error *error)
{
	const char *sql = "SELECT secret, trigger_version FROM wal2bq_ddl.get_signing_key()";
	g_autoptr(PGresult) result = connection_query(connection, action, sql, nullptr, error);
	const char *secret = result_get_string(result, 0, "secret");
	const char *version = result_get_string(result, 0, "trigger_version");

	if (secret != nullptr && version != nullptr)
		*triggers = (EventTriggers){EVENT_TRIGGERS_ENABLED, g_strdup(secret), g_strdup(version)};
	else
		triggers->status = EVENT_TRIGGERS_UNREADABLE;
	return result != nullptr || connection->sqlstate[0] != '\0';
}

bool
event_triggers_read(Source *source, EventTriggers *triggers, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);
	g_autoptr(PGresult) result =
	    session ? connection_query(session->connection, action, event_triggers_sql, nullptr, error) : nullptr;

	event_triggers_clear(triggers);
	if (result == nullptr)
		return false;
	if (result_get_integer(result, 0, "enabled_count") == TRIGGER_COUNT)
		return read_key(session->connection, triggers, error);
	if (result_get_integer(result, 0, "installed_count") > 0)
		triggers->status = EVENT_TRIGGERS_DISABLED;
	return true;
}

static bool
has_valid_mac(const EventTriggers *triggers, uint32_t xid, const char *content, size_t len)
{
	unsigned char secret[SECRET_BYTES];
	size_t secret_len;

	if (OPENSSL_hexstr2buf_ex(secret, sizeof(secret), &secret_len, triggers->secret, '\0') != 1)
		return false;

	g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, secret, secret_len);
	g_autofree char *context = g_strdup_printf("%u %s ", xid, triggers->version);
	unsigned char expected[MAC_BYTES];

	g_hmac_update(hmac, (const guchar *) context, -1);
	g_hmac_update(hmac, (const guchar *) content + MAC_BYTES, (gssize) (len - MAC_BYTES));
	g_hmac_get_digest(hmac, expected, &(gsize){MAC_BYTES});
	return CRYPTO_memcmp(expected, content, MAC_BYTES) == 0;
}

json_object *
event_triggers_verify_message(const EventTriggers *triggers, uint32_t xid, const char *content, size_t len)
{
	if (triggers->status != EVENT_TRIGGERS_ENABLED || len < MAC_BYTES || len > MAC_BYTES + MAX_BODY_BYTES ||
	    !has_valid_mac(triggers, xid, content, len))
		return nullptr;

	g_autoptr(json_tokener) tokener = json_tokener_new();

	return json_tokener_parse_ex(tokener, content + MAC_BYTES, (int) (len - MAC_BYTES));
}
