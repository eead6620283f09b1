/* The command line and the configuration file. The input is flags, then the file's text, separated by |. */
#include "fuzz.h"

#include <sanitizer/lsan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/document.h"
#include "config/load.h"

static void
load_config(const GPtrArray *arguments)
{
	Config config = {};
	Error error = {};

	/* A Config is never freed. */
	__lsan_disable();
	if (!config_load(&config, "run", arguments->len, (char **) arguments->pdata, &error))
		assert(error.kind == ERROR_USAGE && error.message[0] != '\0');
	__lsan_enable();
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The input must not name another file to read. */
	if (memmem(data, size, "--config", strlen("--config")) != nullptr)
		return -1;

	g_autoptr(GPtrArray) arguments = fuzz_split(data, size, '|');
	g_autofree char *text = g_ptr_array_steal_index(arguments, arguments->len - 1);
	int descriptor = memfd_create("config", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", descriptor);

	assert(write(descriptor, text, strlen(text)) == (ssize_t) strlen(text));
	g_ptr_array_add(arguments, g_strconcat("--config=", path, nullptr));
	load_config(arguments);

	/* config_load does not reach the file if a flag is invalid. */
	json_object_put(document_read_json(path, &(Error){}));
	close(descriptor);
	return 0;
}
