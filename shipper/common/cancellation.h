/*
 * Cancellation tokens. Each thread has a current token, by default the process's. Every wait, query and HTTP request
 * tests it, and fails with ERROR_STOPPED once it is cancelled. A new thread must be given its creator's token.
 */
#pragma once

/* Reference-counted and thread-safe. Cancelling one token, even the process's, cancels no other. */
typedef struct Cancellation Cancellation;

Cancellation *cancellation_new();
Cancellation *cancellation_ref(Cancellation *token);
void cancellation_unref(Cancellation *token);
void cancellation_cancel(Cancellation *token);

/* Async-signal-safe. */
void cancellation_cancel_process();

/* The token is borrowed, and must outlive its use by the thread. NULL selects the process's. */
void cancellation_set_current(Cancellation *token);
Cancellation *cancellation_get_current();

/* These use the calling thread's current token. */
bool cancellation_is_requested();
int cancellation_get_descriptor();       /* readable once cancelled, for poll() */
bool cancellation_sleep(double seconds); /* returns false, immediately, once cancelled */
