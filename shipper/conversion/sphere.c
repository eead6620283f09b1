#include "conversion/sphere.h"

#include <math.h>

/* In radians: 0.06 mm on the Earth, and far above the rounding errors here. Anything closer counts as touching. */
constexpr double TOLERANCE = 1e-11;

/* The cosine of the largest angle between a ring's center and its vertices. */
constexpr double MIN_RING_COSINE = 0.01;

/* The geodesic between two points that are closer than this to being antipodal is not well defined. */
constexpr double MIN_ANTIPODAL_DISTANCE = 1e-6;

/* Bounds the time for one shape to about a second. It counts steps, so that every run gives the same result. */
constexpr int64_t MAX_STEPS = 200'000'000;

constexpr int AXIS_COUNT = 3;

typedef struct Edge
{
	const Vector *from, *to;
	Vector normal; /* of its plane, with length 1 */
	double min[AXIS_COUNT], max[AXIS_COUNT];
} Edge;

typedef struct PlanePoint
{
	double x, y;
} PlanePoint;

/* A ring with its gnomonic projection, which maps geodesics to straight lines. */
typedef struct Ring
{
	const Path *path;
	Vertex *vertices;
	Vector center, x_axis, y_axis;
	double min_cosine;
} Ring;

static Vector
add_scaled(Vector a, Vector b, double factor)
{
	return (Vector){a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
}

static double
get_dot_product(Vector a, Vector b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

static Vector
get_cross_product(Vector a, Vector b)
{
	return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static double
get_length(Vector a)
{
	return sqrt(get_dot_product(a, a));
}

static Vector
normalize_vector(Vector a)
{
	return add_scaled((Vector){}, a, 1 / get_length(a));
}

bool
vertex_init(Vertex *vertex, double longitude, double latitude)
{
	double lambda = longitude * (M_PI / 180);
	double phi = latitude * (M_PI / 180);

	*vertex = (Vertex){longitude, latitude, {cos(phi) * cos(lambda), cos(phi) * sin(lambda), sin(phi)}};
	return fabs(longitude) <= 180 && fabs(latitude) <= 90;
}

bool
vertices_coincide(const Vertex *a, const Vertex *b)
{
	return get_length(add_scaled(a->position, b->position, -1)) < TOLERANCE;
}

static Edge
build_edge(const Vector *from, const Vector *to)
{
	Vector chord = add_scaled(*from, *to, -1);

	/* Unlike from x to, this loses no precision on a short edge. */
	Edge edge = {from, to, normalize_vector(get_cross_product(chord, add_scaled(*from, *to, 1)))};

	/* An arc strays from its chord by at most a quarter of the chord's square. */
	double margin = get_dot_product(chord, chord) / 4 + TOLERANCE;
	double ends[AXIS_COUNT][2] = {{from->x, to->x}, {from->y, to->y}, {from->z, to->z}};

	for (int axis = 0; axis < AXIS_COUNT; axis++)
	{
		edge.min[axis] = fmin(ends[axis][0], ends[axis][1]) - margin;
		edge.max[axis] = fmax(ends[axis][0], ends[axis][1]) + margin;
	}
	return edge;
}

/* The distance from the edge's plane, positive on its left. */
static double
get_offset(const Edge *edge, const Vector *point)
{
	return get_dot_product(edge->normal, add_scaled(*point, *edge->from, -1));
}

/* False for the edge's own ends, which it shares with its neighbors in the ring. */
static bool
touches_edge(const Edge *edge, const Vector *point)
{
	Vector from_start = add_scaled(*point, *edge->from, -1);
	Vector from_end = add_scaled(*point, *edge->to, -1);

	if (point == edge->from || point == edge->to || fabs(get_offset(edge, point)) >= TOLERANCE)
		return false;
	return get_length(from_start) < 2 * TOLERANCE || get_length(from_end) < 2 * TOLERANCE ||
	       (get_dot_product(get_cross_product(edge->normal, *edge->from), from_start) > 0 &&
	        get_dot_product(get_cross_product(*edge->to, edge->normal), from_end) > 0);
}

static bool
edges_intersect(const Edge *a, const Edge *b)
{
	for (int axis = 0; axis < AXIS_COUNT; axis++)
		if (a->min[axis] > b->max[axis] || b->min[axis] > a->max[axis])
			return false;
	if (touches_edge(a, b->from) || touches_edge(a, b->to) || touches_edge(b, a->from) || touches_edge(b, a->to))
		return true;

	/*
	 * The arcs cross, and not merely their great circles, if these have one sign. A crossing with a smaller offset has
	 * an end that touches the other edge.
	 */
	double offsets[] = {-get_offset(a, b->from), get_offset(a, b->to), -get_offset(b, a->to), get_offset(b, a->from)};

	for (int i = 0; i < COUNT_OF(offsets); i++)
		if (fabs(offsets[i]) < TOLERANCE / 2 || (offsets[i] > 0) != (offsets[0] > 0))
			return false;
	return true;
}

static int
compare_edges(const void *a, const void *b, void *axis)
{
	double x = ((const Edge *) a)->min[*(int *) axis];
	double y = ((const Edge *) b)->min[*(int *) axis];

	return (x > y) - (x < y);
}

static int
find_widest_axis(const Edge *edges, unsigned edge_count)
{
	double widths[AXIS_COUNT];
	int widest = 0;

	for (int axis = 0; axis < AXIS_COUNT; axis++)
	{
		double min = INFINITY, max = -INFINITY;

		for (unsigned i = 0; i < edge_count; i++)
		{
			min = fmin(min, edges[i].min[axis]);
			max = fmax(max, edges[i].max[axis]);
		}
		widths[axis] = max - min;
		widest = widths[axis] > widths[widest] ? axis : widest;
	}
	return widest;
}

/* A sweep along one axis compares only the edges that overlap on it. */
static bool
are_edges_disjoint(GArray *array, int64_t *step_count)
{
	const Edge *edges = (const Edge *) array->data;
	int axis = find_widest_axis(edges, array->len);

	g_array_sort_with_data(array, compare_edges, &axis);
	for (unsigned i = 0; i < array->len; i++)
		for (unsigned j = i + 1; j < array->len && edges[j].min[axis] <= edges[i].max[axis]; j++)
			if (++*step_count > MAX_STEPS || edges_intersect(&edges[i], &edges[j]))
				return false;
	return true;
}

/* Returns false if no hemisphere around the center of its bounding box contains the ring. */
static bool
init_projection(Ring *ring)
{
	Vector min = ring->vertices[0].position, max = min;

	for (unsigned i = 1; i < ring->path->vertex_count; i++)
	{
		Vector point = ring->vertices[i].position;

		min = (Vector){fmin(min.x, point.x), fmin(min.y, point.y), fmin(min.z, point.z)};
		max = (Vector){fmax(max.x, point.x), fmax(max.y, point.y), fmax(max.z, point.z)};
	}
	if (get_length(add_scaled(min, max, 1)) < TOLERANCE)
		return false;
	ring->center = normalize_vector(add_scaled(min, max, 1));
	ring->x_axis = normalize_vector(
	    get_cross_product(fabs(ring->center.z) < 0.5 ? (Vector){0, 0, 1} : (Vector){1, 0, 0}, ring->center));
	ring->y_axis = get_cross_product(ring->center, ring->x_axis);
	ring->min_cosine = 1;
	for (unsigned i = 0; i < ring->path->vertex_count; i++)
		ring->min_cosine = fmin(ring->min_cosine, get_dot_product(ring->center, ring->vertices[i].position));
	return ring->min_cosine >= MIN_RING_COSINE;
}

static PlanePoint
project_point(const Ring *ring, Vector point)
{
	double cosine = get_dot_product(point, ring->center);

	return (PlanePoint){get_dot_product(point, ring->x_axis) / cosine, get_dot_product(point, ring->y_axis) / cosine};
}

/* The point must not touch the ring. */
static bool
ring_contains_point(const Ring *ring, Vector position, int64_t *step_count)
{
	++*step_count;
	if (get_dot_product(position, ring->center) < ring->min_cosine - TOLERANCE)
		return false;

	unsigned vertex_count = ring->path->vertex_count;
	PlanePoint point = project_point(ring, position);
	PlanePoint from = project_point(ring, ring->vertices[vertex_count - 1].position);
	bool is_inside = false;

	*step_count += vertex_count;
	for (unsigned i = 0; i < vertex_count; i++)
	{
		PlanePoint to = project_point(ring, ring->vertices[i].position);

		if ((from.y > point.y) != (to.y > point.y))
			is_inside ^= point.x < from.x + (point.y - from.y) / (to.y - from.y) * (to.x - from.x);
		from = to;
	}
	return is_inside;
}

/* Whether the polygon whose shell is rings[shell] contains a vertex of ring, not counting ring itself as a hole. */
static bool
polygon_contains_ring(const GArray *rings, unsigned shell, const Ring *ring, int64_t *step_count)
{
	const Ring *all = (const Ring *) rings->data;
	Vector position = ring->vertices[0].position;

	if (!ring_contains_point(&all[shell], position, step_count))
		return false;
	for (unsigned i = shell + 1; i < rings->len && all[i].path->kind == PATH_HOLE; i++)
		if (&all[i] != ring && ring_contains_point(&all[i], position, step_count))
			return false;
	return true;
}

/* No edges intersect, so one vertex stands for a ring. A hole must be in its own polygon, and a shell in no other. */
static bool
are_rings_nested_validly(const GArray *rings, int64_t *step_count)
{
	const Ring *all = (const Ring *) rings->data;

	for (unsigned i = 0, shell = 0; i < rings->len; i++)
	{
		if (all[i].path->kind == PATH_HOLE && !polygon_contains_ring(rings, shell, &all[i], step_count))
			return false;
		shell = all[i].path->kind == PATH_SHELL ? i : shell;
		for (unsigned j = 0; shell == i && j < rings->len; j++, ++*step_count)
			if (j != i && all[j].path->kind == PATH_SHELL && polygon_contains_ring(rings, j, &all[i], step_count))
				return false;
		if (*step_count > MAX_STEPS)
			return false;
	}
	return true;
}

/* Makes a shell counterclockwise and a hole clockwise. The first vertex stays first. */
static void
orient_ring(const Ring *ring)
{
	unsigned vertex_count = ring->path->vertex_count;
	PlanePoint origin = project_point(ring, ring->vertices[0].position);
	PlanePoint from = origin;
	double area = 0;

	for (unsigned i = 1; i < vertex_count; i++)
	{
		PlanePoint to = project_point(ring, ring->vertices[i].position);

		area += (from.x - origin.x) * (to.y - origin.y) - (to.x - origin.x) * (from.y - origin.y);
		from = to;
	}
	if ((area > 0) == (ring->path->kind == PATH_SHELL))
		return;
	for (unsigned i = 1, j = vertex_count - 1; i < j; i++, j--)
	{
		Vertex swapped = ring->vertices[i];

		ring->vertices[i] = ring->vertices[j];
		ring->vertices[j] = swapped;
	}
}

/* A line may cross itself. */
static bool
is_valid_line(const Vertex *vertices, unsigned vertex_count)
{
	for (unsigned i = 1; i < vertex_count; i++)
		if (get_length(add_scaled(vertices[i - 1].position, vertices[i].position, 1)) < MIN_ANTIPODAL_DISTANCE)
			return false;
	return vertex_count >= 2;
}

static bool
add_ring(GArray *rings, GArray *edges, Ring ring)
{
	unsigned vertex_count = ring.path->vertex_count;

	if (vertex_count < 3 || !init_projection(&ring))
		return false;
	g_array_append_val(rings, ring);
	for (unsigned i = 0; i < vertex_count; i++)
	{
		Edge edge = build_edge(&ring.vertices[i].position, &ring.vertices[(i + 1) % vertex_count].position);

		g_array_append_val(edges, edge);
	}
	return true;
}

bool
shape_validate_and_orient(Shape *shape)
{
	g_autoptr(GArray) rings = g_array_new(false, false, sizeof(Ring));
	g_autoptr(GArray) edges = g_array_new(false, false, sizeof(Edge));
	int64_t step_count = 0;

	for (unsigned i = 0; i < shape->paths->len; i++)
	{
		const Path *path = &g_array_index(shape->paths, Path, i);
		Vertex *vertices = &g_array_index(shape->vertices, Vertex, path->first_vertex);

		if (path->kind == PATH_LINE && !is_valid_line(vertices, path->vertex_count))
			return false;
		if (path->kind >= PATH_SHELL && !add_ring(rings, edges, (Ring){path, vertices}))
			return false;
	}
	if (!are_edges_disjoint(edges, &step_count) || !are_rings_nested_validly(rings, &step_count))
		return false;
	for (unsigned i = 0; i < rings->len; i++)
		orient_ring(&g_array_index(rings, Ring, i));
	return true;
}
