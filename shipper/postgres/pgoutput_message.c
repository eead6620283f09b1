#include "postgres/pgoutput_message.h"

#include "postgres/byte_reader.h"

static const char *
read_name(PgoutputMessage *message, ByteReader *reader)
{
	const char *name = read_string(reader);

	buffer_add(&message->names, name, strlen(name) + 1);
	return name;
}

static void
parse_relation(PgoutputMessage *message, ByteReader *reader)
{
	message->relation = read_integer(reader, 4);
	message->names.len = 0;
	read_name(message, reader); /* schema */
	read_name(message, reader); /* table */
	message->layout.len = 0;
	buffer_add_char(&message->layout, (char) read_integer(reader, 1));
	for (int remaining = read_integer(reader, 2); remaining > 0 && !reader->is_truncated; remaining--)
	{
		bool is_identity = read_integer(reader, 1) & 1;
		const char *name = read_name(message, reader);
		Oid type = read_integer(reader, 4);
		int32_t typmod = (int32_t) read_integer(reader, 4);

		buffer_printf(&message->layout, "%s%c%u,%d%c", name, '\0', type, typmod, is_identity ? '+' : '-');
	}
}

static bool
parse_tuple(Tuple *tuple, ByteReader *reader)
{
	tuple->count = read_integer(reader, 2);
	if (tuple->count > tuple->capacity)
		tuple->cells = g_renew(Cell, tuple->cells, tuple->count);
	tuple->capacity = MAX(tuple->capacity, tuple->count);
	for (int i = 0; i < tuple->count; i++)
	{
		char kind = (char) read_integer(reader, 1);
		size_t len = kind == 't' ? read_integer(reader, 4) : 0;
		CellState state = kind == 't' ? CELL_TEXT : kind == 'n' ? CELL_NULL : CELL_UNCHANGED;

		if (kind != 't' && kind != 'n' && kind != 'u')
			return false;
		tuple->cells[i] = (Cell){state, read_bytes(reader, len), len};
	}
	return true;
}

static bool
parse_row(PgoutputMessage *message, ByteReader *reader)
{
	message->relation = read_integer(reader, 4);

	char tag = (char) read_integer(reader, 1);

	message->has_old = message->type != 'I' && (tag == 'K' || tag == 'O');
	if (message->has_old && !parse_tuple(&message->old, reader))
		return false;
	if (message->type == 'D')
		return message->has_old;
	if (message->has_old)
		tag = (char) read_integer(reader, 1);
	return tag == 'N' && parse_tuple(&message->new, reader);
}

bool
pgoutput_message_parse(PgoutputMessage *message, const char *bytes, size_t len)
{
	ByteReader reader = {bytes, bytes + len};
	uint32_t remaining;

	switch (message->type = (char) read_integer(&reader, 1))
	{
		case 'B':
			message->commit_lsn = read_integer(&reader, 8);
			message->commit_time = (int64_t) read_integer(&reader, 8);
			message->xid = read_integer(&reader, 4);
			break;
		case 'R':
			parse_relation(message, &reader);
			break;
		case 'I':
		case 'U':
		case 'D':
			if (!parse_row(message, &reader))
				return false;
			break;
		case 'M':
			message->is_transactional = read_integer(&reader, 1) & 1;
			read_bytes(&reader, 8); /* LSN */
			message->prefix = read_string(&reader);
			message->content_len = read_integer(&reader, 4);
			message->content = read_bytes(&reader, message->content_len);
			break;
		case 'T':
			remaining = read_integer(&reader, 4);
			read_bytes(&reader, 1); /* options */
			for (message->truncated_oids.len = 0; remaining > 0 && !reader.is_truncated; remaining--)
				buffer_add(&message->truncated_oids, &(Oid){read_integer(&reader, 4)}, sizeof(Oid));
			break;
		default:
			return message->type == 'C' || message->type == 'O' || message->type == 'Y';
	}
	return !reader.is_truncated && reader.cursor == reader.end;
}

void
pgoutput_message_clear(PgoutputMessage *message)
{
	g_free(message->old.cells);
	g_free(message->new.cells);
	buffer_free(&message->layout);
	buffer_free(&message->names);
	buffer_free(&message->truncated_oids);
}
