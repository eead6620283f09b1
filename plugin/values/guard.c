#include "compat.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "values/guard.h"

/* ERRCODE_INTERNAL_ERROR is included because palloc reports a result larger than MaxAllocSize with elog. */
static bool
is_data_error(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
	       category == ERRCODE_FEATURE_NOT_SUPPORTED || sqlstate == ERRCODE_INDETERMINATE_COLLATION ||
	       sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE || sqlstate == ERRCODE_INTERNAL_ERROR;
}

/* errfinish runs the error context callbacks before it resets InterruptHoldoffCount. */
static void
save_holdoff_count_cb(void *holdoff_count)
{
	*(volatile uint32 *) holdoff_count = InterruptHoldoffCount;
}

/*
 * Without a subtransaction, nothing releases what callback held when it failed. Memory, buffer pins and cache
 * references can wait: the server always aborts the transaction that it decodes in. An LWLock cannot, so an error
 * raised while one is held is rethrown. Every held LWLock counts in InterruptHoldoffCount.
 */
int
guard_call_builtin(GuardedCallback callback, void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	volatile uint32 holdoff_count = 0;
	volatile int sqlstate = 0;
	ErrorContextCallback error_callback = {
	    .previous = error_context_stack, .callback = save_holdoff_count_cb, .arg = (void *) &holdoff_count};

	PG_TRY();
	{
		/* PG_CATCH and PG_END_TRY both restore error_context_stack. */
		error_context_stack = &error_callback;
		callback(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		sqlstate = geterrcode();
		if (holdoff_count != 0 || !is_data_error(sqlstate))
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return sqlstate;
}

/*
 * The subtransaction only reads, so it is assigned no XID, which logical decoding forbids. It must end before any error
 * is rethrown, because ReorderBufferProcessTXN aborts only the transaction level that it started.
 */
static int
call_in_subtransaction(GuardedCallback callback, void *argument, bool catches_syntax_errors)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = nullptr;
	int sqlstate;

	Assert(IsTransactionState());
	BeginInternalSubTransaction(nullptr);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		callback(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error == nullptr)
		return 0;
	sqlstate = error->sqlerrcode;
	if (!is_data_error(sqlstate) &&
	    !(catches_syntax_errors && ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION))
		ReThrowError(error);
	FreeErrorData(error);
	return sqlstate;
}

int
guard_call_in_subtransaction(GuardedCallback callback, void *argument)
{
	return call_in_subtransaction(callback, argument, false);
}

int
guard_call_parser(GuardedCallback callback, void *argument)
{
	return call_in_subtransaction(callback, argument, true);
}
