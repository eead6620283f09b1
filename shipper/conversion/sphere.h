/*
 * Validates and orients shapes whose edges are geodesics, so that BigQuery accepts them. It rejects more than BigQuery
 * does, never less: rings that merely touch, and a ring that is not well inside one hemisphere.
 */
#pragma once

#include "common/memory.h"

typedef struct Vector
{
	double x, y, z;
} Vector;

typedef struct Vertex
{
	double longitude, latitude; /* in degrees */
	Vector position;            /* on the unit sphere */
} Vertex;

typedef enum PathKind
{
	PATH_POINT,
	PATH_LINE,
	PATH_SHELL,
	PATH_HOLE /* of the nearest shell before it */
} PathKind;

/* A range of Shape.vertices. A ring does not repeat its first vertex. */
typedef struct Path
{
	PathKind kind;
	unsigned first_vertex;
	unsigned vertex_count;
} Path;

typedef struct Shape
{
	GArray *vertices; /* of Vertex */
	GArray *paths;    /* of Path */
} Shape;

/* Returns false if a coordinate is out of range or NaN. */
[[nodiscard]] bool vertex_init(Vertex *vertex, double longitude, double latitude);

/* Whether BigQuery might take the two for one point. */
bool vertices_coincide(const Vertex *a, const Vertex *b);

/*
 * Returns whether the shape is valid. If so, each ring then has the polygon's interior on its left, which is how
 * BigQuery reads a loaded or streamed polygon. No two consecutive vertices of a path may coincide.
 */
[[nodiscard]] bool shape_validate_and_orient(Shape *shape);
