/* pgoutput's messages. Every value that is found must lie within the message. */
#include "fuzz.h"

#include "postgres/pgoutput_message.h"

static void
check_tuple(const Tuple *tuple, const char *start, const char *end)
{
	for (const Cell *cell = tuple->cells; tuple->count > 0 && cell < tuple->cells + tuple->count; cell++)
		assert(cell->state != CELL_TEXT ||
		       (cell->text >= start && cell->text <= end && cell->len <= (size_t) (end - cell->text)));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *bytes = (const char *) data;
	g_auto(PgoutputMessage) message = {};

	if (pgoutput_message_parse(&message, bytes, size))
	{
		assert(message.type != 'D' || message.has_old);
		check_tuple(&message.old, bytes, bytes + size);
		check_tuple(&message.new, bytes, bytes + size);
	}
	return 0;
}
