/* Reads the files that hold credentials and tokens. */
#pragma once

#include "common/error.h"

/* The contents of a file of less than 1 MB, which the caller frees. The error's message is only the cause. */
[[nodiscard]] char *credential_file_read(const char *path, Error *error);
