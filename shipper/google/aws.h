/* Proves an AWS identity to Google, with a signed GetCallerIdentity request that Google then sends to AWS. */
#pragma once

#include "google/reply.h"

/* source is the file's credential_source. The caller frees the token. */
[[nodiscard]] char *aws_build_subject_token(json_object *source, const char *audience, Error *error);
