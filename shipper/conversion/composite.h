/* A composite as a JSON object, with a member for each attribute. */
#pragma once

#include "conversion/source_types.h"
#include "format/encode_result.h"

/* As value_add. text is the output of record_out, in valid UTF-8. */
EncodeResult composite_add_json(Buffer *out, const SourceType *type, const char *text, size_t len);
