/* Workload identity federation: the external identity's token. An error's message is only the cause. */
#pragma once

#include "google/reply.h"

/* Reads the file, URL or AWS credentials that an external_account file names. The caller frees the token. */
[[nodiscard]] char *subject_token_fetch(json_object *account, const char *ca_file, Error *error);
