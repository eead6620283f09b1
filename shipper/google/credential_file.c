#include "google/credential_file.h"

#include <errno.h>
#include <stdio.h>

#include "common/descriptors.h"

constexpr size_t MAX_FILE_BYTES = 1 << 20;

char *
credential_file_read(const char *path, Error *error)
{
	FILE *file = fopen(path, "re");
	int read_errno = errno;
	g_autofree char *text = g_malloc0(MAX_FILE_BYTES + 1);

	if (file != nullptr)
	{
		read_errno = fread(text, 1, MAX_FILE_BYTES, file) == MAX_FILE_BYTES ? EFBIG : ferror(file) ? errno : 0;
		fclose(file);
	}
	if (read_errno == 0)
		return g_steal_pointer(&text);
	error_set(error, ERROR_REPAIR, "%s", strerror(read_errno));
	descriptors_explain_error(error);
	return nullptr;
}
