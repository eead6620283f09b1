#include "google/grpc_pool.h"

#include <openssl/ssl.h>
#include <pthread.h>

#include "common/clock.h"
#include "google/http.h"

/* Google asks for calls that last several minutes, and ends one that has been idle for ten. */
constexpr double IDLE_TIMEOUT_SECONDS = 300;

/* A server closes a connection that does not answer its pings. */
constexpr int POLL_INTERVAL_SECONDS = 1;

struct GrpcPool
{
	char *url;
	const char *ca_file;

	pthread_mutex_t lock;
	pthread_cond_t closing;
	bool is_closing;
	SSL_CTX *tls_context; /* created for the first call, since loading the certificates is slow */
	GQueue idle_calls;    /* of PooledCall, the most recently released first */
	bool has_thread;
	pthread_t thread; /* polls the idle calls; started for the first one */
};

static void
close_call(void *data)
{
	PooledCall *pooled = data;

	grpc_call_close(pooled->call);
	g_free(pooled->request_params);
	g_free(pooled->bearer_token);
	g_free(pooled);
}

/* The caller holds the lock. */
static PooledCall *
remove_idle_call(GrpcPool *pool, GList *link)
{
	PooledCall *pooled = link->data;

	g_queue_delete_link(&pool->idle_calls, link);
	return pooled;
}

static void *
poll_idle_calls(void *data)
{
	GrpcPool *pool = data;
	struct timespec wake_at;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing)
	{
		for (GList *link = pool->idle_calls.head, *next; link != nullptr; link = next)
		{
			PooledCall *pooled = link->data;

			next = link->next;
			if (clock_get_monotonic() > pooled->released_at + IDLE_TIMEOUT_SECONDS ||
			    !grpc_call_poll_idle(pooled->call))
				close_call(remove_idle_call(pool, link));
		}
		clock_gettime(CLOCK_MONOTONIC, &wake_at);
		wake_at.tv_sec += POLL_INTERVAL_SECONDS;
		pthread_cond_clockwait(&pool->closing, &pool->lock, CLOCK_MONOTONIC, &wake_at);
	}
	pthread_mutex_unlock(&pool->lock);
	return nullptr;
}

GrpcPool *
grpc_pool_new(const char *url, const char *ca_file)
{
	GrpcPool *pool = g_new(GrpcPool, 1);

	*pool = (GrpcPool){g_strdup(url), ca_file};
	pthread_mutex_init(&pool->lock, nullptr);
	pthread_cond_init(&pool->closing, nullptr);
	return pool;
}

void
grpc_pool_free(GrpcPool *pool)
{
	if (pool == nullptr)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_signal(&pool->closing);
	pthread_mutex_unlock(&pool->lock);
	if (pool->has_thread)
		pthread_join(pool->thread, nullptr);
	g_queue_clear_full(&pool->idle_calls, close_call);
	SSL_CTX_free(pool->tls_context);
	pthread_cond_destroy(&pool->closing);
	pthread_mutex_destroy(&pool->lock);
	g_free(pool->url);
	g_free(pool);
}

/* NULL if none fits. */
static PooledCall *
take_idle_call(GrpcPool *pool, GrpcHeaders headers, int group, double min_opened_at)
{
	PooledCall *found = nullptr;

	pthread_mutex_lock(&pool->lock);
	for (GList *link = pool->idle_calls.head, *next; link != nullptr && found == nullptr; link = next)
	{
		PooledCall *pooled = link->data;

		next = link->next;
		if (!string_equal(pooled->bearer_token, headers.bearer_token))
			close_call(remove_idle_call(pool, link));
		else if (pooled->group == group && pooled->opened_at >= min_opened_at &&
		         string_equal(pooled->request_params, headers.request_params))
			found = remove_idle_call(pool, link);
	}
	pthread_mutex_unlock(&pool->lock);
	return found;
}

static bool
ensure_tls_context(GrpcPool *pool, Error *error)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->tls_context == nullptr)
		pool->tls_context = tunnel_create_tls_context(pool->ca_file, error);

	bool has_context = pool->tls_context != nullptr;

	pthread_mutex_unlock(&pool->lock);
	return has_context;
}

PooledCall *
grpc_pool_acquire(GrpcPool *pool, GrpcHeaders headers, int group, double min_opened_at, Error *error)
{
	PooledCall *pooled;

	while ((pooled = take_idle_call(pool, headers, group, min_opened_at)) != nullptr)
	{
		if (grpc_call_poll_idle(pooled->call))
			return pooled;
		close_call(pooled);
	}
	if (url_is_secure(pool->url) && !ensure_tls_context(pool, error))
		return nullptr;

	GrpcCall *call = grpc_call_open(pool->url, pool->tls_context, headers, error);

	if (call == nullptr)
		return nullptr;
	pooled = g_new(PooledCall, 1);
	*pooled = (PooledCall){call, clock_get_monotonic(), group, g_strdup(headers.request_params),
	                       g_strdup(headers.bearer_token)};
	return pooled;
}

void
grpc_pool_release(GrpcPool *pool, PooledCall *pooled, bool is_reusable)
{
	if (!is_reusable)
	{
		close_call(pooled);
		return;
	}
	pooled->released_at = clock_get_monotonic();
	pthread_mutex_lock(&pool->lock);
	g_queue_push_head(&pool->idle_calls, pooled);
	if (!pool->has_thread && !(pool->has_thread = pthread_create(&pool->thread, nullptr, poll_idle_calls, pool) == 0))
		g_error("could not start the thread that polls idle gRPC calls");
	pthread_mutex_unlock(&pool->lock);
}
