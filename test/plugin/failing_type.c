/*
 * The output function of an extension type that is stored as text. For a value of five characters it raises that
 * SQLSTATE while it holds an LWLock, which is legal: a transaction abort releases the lock. Other values are returned.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/lwlock.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(failing_out);

Datum
failing_out(PG_FUNCTION_ARGS)
{
	char *value = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (LWLockHeldByMe(AddinShmemInitLock))
		PG_RETURN_CSTRING(pstrdup("the lock was not released"));
	if (strlen(value) != 5)
		PG_RETURN_CSTRING(value);
	LWLockAcquire(AddinShmemInitLock, LW_SHARED);
	ereport(ERROR, errcode(MAKE_SQLSTATE(value[0], value[1], value[2], value[3], value[4])),
	        errmsg("failing_out raised %s", value));
}
