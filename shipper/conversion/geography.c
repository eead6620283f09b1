#include "conversion/geography.h"

#include <math.h>

#include "conversion/sphere.h"
#include "format/digits.h"

constexpr uint32_t WGS84_SRID = 4326;
constexpr int MAX_COLLECTION_DEPTH = 32;

/* 500,000 vertices. The row holds both this text and the WKT, and must stay below BigQuery's 100 MB. */
constexpr size_t MAX_HEX_BYTES = 16'000'000;

/* The flags in an EWKB type. */
constexpr uint32_t EWKB_HAS_Z = 0x80000000;
constexpr uint32_t EWKB_HAS_M = 0x40000000;
constexpr uint32_t EWKB_HAS_SRID = 0x20000000;

/* The higher types are curves and surfaces, which BigQuery lacks. */
enum
{
	WKB_POINT = 1,
	WKB_LINESTRING,
	WKB_POLYGON,
	WKB_MULTIPOINT,
	WKB_MULTILINESTRING,
	WKB_MULTIPOLYGON,
	WKB_COLLECTION
};

typedef struct EwkbReader
{
	const char *at, *end;
	bool is_truncated;

	/* These two are those of the innermost geometry. */
	bool is_little_endian;
	int extra_coordinate_count;
} EwkbReader;

static uint64_t
read_unsigned(EwkbReader *reader, int byte_count)
{
	uint64_t value = 0;

	reader->is_truncated |= reader->end - reader->at < 2L * byte_count;
	for (int i = 0; i < byte_count && !reader->is_truncated; i++, reader->at += 2)
	{
		uint64_t byte = (decode_hex_digit(reader->at[0]) << 4 | decode_hex_digit(reader->at[1])) & 0xFF;

		value |= byte << 8 * (reader->is_little_endian ? i : byte_count - 1 - i);
	}
	return value;
}

static double
read_double(EwkbReader *reader)
{
	uint64_t bits = read_unsigned(reader, sizeof(bits));
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Adds no path for an empty point or line. Drops Z, M and repeated vertices. */
static bool
read_path(EwkbReader *reader, PathKind kind, Shape *shape)
{
	uint64_t count = kind == PATH_POINT ? 1 : read_unsigned(reader, 4);
	Path path = {kind, shape->vertices->len};
	Vertex vertex, previous = {};

	for (uint64_t i = 0; i < count; i++)
	{
		double longitude = read_double(reader);
		double latitude = read_double(reader);

		for (int j = 0; j < reader->extra_coordinate_count; j++)
			read_double(reader);
		if (kind == PATH_POINT && isnan(longitude) && isnan(latitude))
			return true;
		if (reader->is_truncated || !vertex_init(&vertex, longitude, latitude))
			return false;
		if (i > 0 && vertices_coincide(&previous, &vertex))
			continue;
		g_array_append_val(shape->vertices, vertex);
		previous = vertex;
		path.vertex_count++;
	}
	if (count == 0)
		return kind == PATH_LINE;
	if (kind >= PATH_SHELL && !vertices_coincide(&previous, &g_array_index(shape->vertices, Vertex, path.first_vertex)))
		return false;
	path.vertex_count -= kind >= PATH_SHELL;
	g_array_append_val(shape->paths, path);
	return true;
}

/* Flattens collections, as BigQuery does. */
static bool
read_geometry(EwkbReader *reader, int depth, Shape *shape)
{
	reader->is_little_endian = read_unsigned(reader, 1) != 0;

	uint32_t flags = (uint32_t) read_unsigned(reader, 4);
	uint32_t type = flags & ~(EWKB_HAS_Z | EWKB_HAS_M | EWKB_HAS_SRID);

	if ((flags & EWKB_HAS_SRID) ? read_unsigned(reader, 4) != WGS84_SRID : depth == 0)
		return false;
	if (type < WKB_POINT || type > WKB_COLLECTION || depth > MAX_COLLECTION_DEPTH)
		return false;
	reader->extra_coordinate_count = !!(flags & EWKB_HAS_Z) + !!(flags & EWKB_HAS_M);
	if (type == WKB_POINT || type == WKB_LINESTRING)
		return read_path(reader, type == WKB_POINT ? PATH_POINT : PATH_LINE, shape);
	for (uint64_t i = 0, count = read_unsigned(reader, 4); i < count; i++)
		if (type == WKB_POLYGON ? !read_path(reader, i == 0 ? PATH_SHELL : PATH_HOLE, shape)
		                        : !read_geometry(reader, depth + 1, shape))
			return false;
	return true;
}

static void
add_coordinate(Buffer *out, double degrees, char terminator)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	if (g_ascii_strtod(g_ascii_formatd(text, sizeof(text), "%.15g", degrees), nullptr) != degrees)
		g_ascii_formatd(text, sizeof(text), "%.17g", degrees);
	buffer_add_text(out, text);
	buffer_add_char(out, terminator);
}

static void
add_vertices(Buffer *out, const Shape *shape, const Path *path)
{
	unsigned count = path->vertex_count + (path->kind >= PATH_SHELL);

	buffer_add_char(out, '(');
	for (unsigned i = 0; i < count; i++)
	{
		const Vertex *vertex = &g_array_index(shape->vertices, Vertex, path->first_vertex + i % path->vertex_count);

		add_coordinate(out, vertex->longitude, ' ');
		add_coordinate(out, vertex->latitude, i + 1 < count ? ',' : ')');
	}
}

/* A part is a point, a line, or a shell with its holes. */
static void
add_wkt(Buffer *out, const Shape *shape)
{
	static const char *const names[] = {[PATH_POINT] = "POINT", [PATH_LINE] = "LINESTRING", [PATH_SHELL] = "POLYGON"};
	const Path *paths = (const Path *) shape->paths->data;
	unsigned path_count = shape->paths->len;
	unsigned part_count = 0;
	bool is_mixed = false;

	for (unsigned i = 0; i < path_count; i++)
	{
		part_count += paths[i].kind != PATH_HOLE;
		is_mixed |= paths[i].kind != PATH_HOLE && paths[i].kind != paths[0].kind;
	}
	if (part_count == 0 || is_mixed)
		buffer_add_text(out, is_mixed ? "GEOMETRYCOLLECTION(" : "GEOMETRYCOLLECTION EMPTY");
	else
		buffer_printf(out, part_count > 1 ? "MULTI%s(" : "%s", names[paths[0].kind]);
	for (unsigned i = 0; i < path_count; i++)
	{
		PathKind kind = paths[i].kind;

		buffer_printf(out, "%s%s%s", i > 0 ? "," : "", is_mixed && kind != PATH_HOLE ? names[kind] : "",
		              kind == PATH_SHELL ? "(" : "");
		add_vertices(out, shape, &paths[i]);
		if (kind >= PATH_SHELL && (i + 1 == path_count || paths[i + 1].kind != PATH_HOLE))
			buffer_add_char(out, ')');
	}
	if (part_count > 1)
		buffer_add_char(out, ')');
}

EncodeResult
geography_add(Buffer *out, const char *text, size_t len)
{
	g_autoptr(GArray) vertices = g_array_new(false, false, sizeof(Vertex));
	g_autoptr(GArray) paths = g_array_new(false, false, sizeof(Path));
	Shape shape = {vertices, paths};
	EwkbReader reader = {text, text + len};

	if (len > MAX_HEX_BYTES || !read_geometry(&reader, 0, &shape) || reader.is_truncated || reader.at != reader.end ||
	    !shape_validate_and_orient(&shape))
		return ENCODE_UNREPRESENTABLE;
	buffer_add_char(out, '"');
	add_wkt(out, &shape);
	buffer_add_char(out, '"');
	return ENCODE_APPROXIMATE;
}
