/*
 * Catches the errors that a row's data can cause, since an error that escapes a callback recurs on every reconnect.
 *
 * Each function calls callback(argument) in CurrentMemoryContext, and returns 0 or the SQLSTATE of such an error. Any
 * other error, such as a query cancel, an I/O error or out of memory, is rethrown: a retry may succeed.
 */
#ifndef WAL2BQ_GUARD_H
#define WAL2BQ_GUARD_H

typedef void (*GuardedCallback)(void *argument);

/* The fast path, only for a callback that runs nothing but built-in output functions or immutable functions. */
int guard_call_builtin(GuardedCallback callback, void *argument);

/* For a callback that may run extension code, which can rely on a transaction abort for its cleanup. */
int guard_call_in_subtransaction(GuardedCallback callback, void *argument);

/* The same for a callback that parses a user's SQL, and so can also fail with SQLSTATE class 42. */
int guard_call_parser(GuardedCallback callback, void *argument);

#endif
