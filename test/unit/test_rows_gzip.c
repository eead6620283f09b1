/* Messages and spools, read back by the gzip program. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rows/gzip.h"
#include "rows/spool.h"

#define THREAD_COUNT 4
#define ADDITIONS_PER_THREAD 50

static Buffer random_bytes, text;

static void
expect_contents(int descriptor, const Buffer *expected)
{
	g_autofree char *command = g_strdup_printf("gzip -dc < /proc/%d/fd/%d", getpid(), descriptor);
	FILE *output = popen(command, "r");
	g_autofree char *actual = g_malloc0(expected->len + 1);

	assert(fread(actual, 1, expected->len + 1, output) == expected->len);
	assert(pclose(output) == 0);
	assert(expected->len == 0 || memcmp(actual, expected->data, expected->len) == 0);
}

static void
expect_spool(Spool *spool, const Buffer *expected)
{
	Error error;
	int descriptor = spool_finish(spool, &error);
	struct stat file;

	assert(fstat(descriptor, &file) == 0 && file.st_nlink == 0 && (size_t) file.st_size == spool_get_size(spool));
	expect_contents(descriptor, expected);
}

static void
add_to_spool(Spool *spool, Buffer *expected, const char *bytes, size_t len)
{
	Error error;

	assert(spool_add(spool, bytes, len, &error));
	buffer_add(expected, bytes, len);
}

static void
test_message()
{
	const Buffer empty = {};
	const Buffer *parts[] = {&text, &empty, &random_bytes, &text};
	g_auto(Buffer) joined = {}, message = {};
	FILE *file = tmpfile();

	for (int i = 0; i < COUNT_OF(parts); i++)
		buffer_add(&joined, parts[i]->data, parts[i]->len);
	gzip_compress_parts(&message, parts, COUNT_OF(parts));
	assert(message.len < random_bytes.len + text.len);
	assert(write(fileno(file), message.data, message.len) == (ssize_t) message.len);
	expect_contents(fileno(file), &joined);
	fclose(file);
}

/* ISA-L has paths of its own for short input, for runs of 0x00 or 0xFF, and for incompressible input. */
static void
test_spool_with_edge_case_blocks()
{
	static char run[300000];
	g_autoptr(Spool) spool = spool_new();
	g_auto(Buffer) expected = {};

	expect_spool(spool, &expected);
	for (size_t len = 0; len < sizeof(run); len += len / 3 + 1)
	{
		add_to_spool(spool, &expected, random_bytes.data, len);
		add_to_spool(spool, &expected, memset(run, len % 2 ? 0xFF : 0, len), len);
		add_to_spool(spool, &expected, text.data, len);
	}
	expect_spool(spool, &expected);
	expect_spool(spool, &expected);
}

static void
test_failed_addition_changes_nothing()
{
	Error error;
	g_autoptr(Spool) spool = spool_new();
	g_auto(Buffer) expected = {};
	struct rlimit limit;

	add_to_spool(spool, &expected, text.data, 1000);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, limit.rlim_max});
	assert(!spool_add(spool, random_bytes.data, random_bytes.len, &error));
	setrlimit(RLIMIT_FSIZE, &limit);
	assert(error.kind == ERROR_RETRY && strstr(error.message, "File too large"));
	add_to_spool(spool, &expected, text.data, 1000);
	expect_spool(spool, &expected);
}

static void *
add_repeatedly(void *spool)
{
	Error error;

	for (int i = 0; i < ADDITIONS_PER_THREAD; i++)
		assert(spool_add(spool, text.data, 20000, &error));
	return nullptr;
}

static void
test_threads()
{
	g_autoptr(Spool) spool = spool_new();
	g_auto(Buffer) expected = {};
	pthread_t threads[THREAD_COUNT];

	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], nullptr, add_repeatedly, spool);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], nullptr);
	for (int i = 0; i < THREAD_COUNT * ADDITIONS_PER_THREAD; i++)
		buffer_add(&expected, text.data, 20000);
	expect_spool(spool, &expected);
}

static void
test_file_is_opened_by_the_first_addition()
{
	g_autofree char *parent = g_dir_make_tmp("wal2bq-test-XXXXXX", nullptr);
	g_autofree char *directory = g_build_filename(parent, "missing", nullptr);
	g_auto(Buffer) expected = {};
	Error error;

	setenv("TMPDIR", directory, 1);
	spool_free(spool_new());

	g_autoptr(Spool) spool = spool_new();

	assert(!spool_add(spool, text.data, 1000, &error));
	assert(error.kind == ERROR_REPAIR && strstr(error.message, directory) && strstr(error.hint, "TMPDIR"));
	assert(spool_finish(spool, &error) == -1);
	assert(mkdir(directory, 0700) == 0);
	add_to_spool(spool, &expected, text.data, 1000);
	expect_spool(spool, &expected);
	assert(rmdir(directory) == 0 && rmdir(parent) == 0);
}

int
main()
{
	unsigned short seed[3] = {1, 2, 3};

	while (random_bytes.len < 600000)
		buffer_add_char(&random_bytes, nrand48(seed) >> 8);
	while (text.len < 600000)
		buffer_printf(&text, "{\"id\":%zu,\"note\":\"much the same each time\"}\n", text.len);
	test_message();
	test_spool_with_edge_case_blocks();
	test_failed_addition_changes_nothing();
	test_threads();
	test_file_is_opened_by_the_first_addition();
	return 0;
}
