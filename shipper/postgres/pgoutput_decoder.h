/*
 * Converts pgoutput's messages to the plugin's lines. pgoutput sends neither attribute numbers nor DDL, so a table's
 * rows are used only if its Relation message can be matched to the catalog's attributes with certainty.
 */
#pragma once

#include "postgres/decoding_failure.h"
#include "postgres/transcoder.h"

typedef struct PgoutputDecoder PgoutputDecoder;

/* Takes ownership of the transcoder, which may be NULL. The decoder appends its lines to out. */
PgoutputDecoder *pgoutput_decoder_new(Source *source, Transcoder *transcoder, Buffer *out);
void pgoutput_decoder_free(PgoutputDecoder *decoder);

/* Call it before the first message, if the stream includes those of the event triggers. */
void pgoutput_decoder_enable_ddl_messages(PgoutputDecoder *decoder);

/* Appends the lines for one message, which the server sent with that LSN. */
[[nodiscard]] bool pgoutput_decode_message(PgoutputDecoder *decoder, Lsn lsn, const char *bytes, size_t len,
                                           Error *error);

/*
 * Applies the rules' row filters to the lines in out, which must not be used before. If is_received is false it only
 * forgets them, and returns false. decoder may be NULL.
 */
[[nodiscard]] bool pgoutput_decoder_finish_chunk(PgoutputDecoder *decoder, bool is_received, Error *error);

/* The number of messages since the last Begin message. */
int64_t pgoutput_decoder_get_message_count(const PgoutputDecoder *decoder);

/* Sets announced_relation and known_relations, which the decoder owns. */
void pgoutput_decoder_describe_failure(const PgoutputDecoder *decoder, DecodingFailure *failure);
