#include "common/cancellation.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"

struct Cancellation
{
	atomic_bool is_cancelled;
	int descriptor;
};

static Cancellation *process_token;
static thread_local Cancellation *current_token;

[[gnu::constructor]] static void
create_process_token()
{
	process_token = cancellation_new();
}

Cancellation *
cancellation_new()
{
	Cancellation *token = g_atomic_rc_box_new0(Cancellation);

	if ((token->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		g_error("could not create an event descriptor: %s", g_strerror(errno));
	return token;
}

Cancellation *
cancellation_ref(Cancellation *token)
{
	return g_atomic_rc_box_acquire(token);
}

static void
close_descriptor(void *token)
{
	close(((Cancellation *) token)->descriptor);
}

void
cancellation_unref(Cancellation *token)
{
	g_atomic_rc_box_release_full(token, close_descriptor);
}

void
cancellation_cancel(Cancellation *token)
{
	token->is_cancelled = true;
	eventfd_write(token->descriptor, 1);
}

void
cancellation_cancel_process()
{
	cancellation_cancel(process_token);
}

void
cancellation_set_current(Cancellation *token)
{
	current_token = token;
}

Cancellation *
cancellation_get_current()
{
	return current_token ?: process_token;
}

bool
cancellation_is_requested()
{
	return cancellation_get_current()->is_cancelled;
}

int
cancellation_get_descriptor()
{
	return cancellation_get_current()->descriptor;
}

bool
cancellation_sleep(double seconds)
{
	struct pollfd event = {.fd = cancellation_get_descriptor(), .events = POLLIN};
	double deadline = clock_get_monotonic() + seconds;

	while (!cancellation_is_requested() && (seconds = deadline - clock_get_monotonic()) > 0)
		poll(&event, 1, (int) (seconds * 1000) + 1);
	return !cancellation_is_requested();
}
