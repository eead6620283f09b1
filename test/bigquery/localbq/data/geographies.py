"""GEOGRAPHY values, by "Working with geospatial data". They are stored as WKT, and not normalized as BigQuery does."""

import itertools
import math
import re
from typing import Any

from ..errors import unsupported

EMPTY = "GEOMETRYCOLLECTION EMPTY"
_TOKEN = re.compile(r"[A-Za-z]+|[-+.\d][-+.\deE]*|\S")
# For each type, how deeply its lists of points nest.
_DEPTHS = {"POINT": 1, "LINESTRING": 1, "POLYGON": 2, "MULTIPOINT": 2, "MULTILINESTRING": 2, "MULTIPOLYGON": 3}
# A smaller triple product is rounding error.
_EPSILON = 1e-30

Vector = tuple[float, ...]


def _get_orientation(a: Vector, b: Vector, c: Vector) -> int:
    u, v = ([q - p for p, q in zip(a, other, strict=True)] for other in (b, c))
    volume = sum(a[i] * (u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2]) for i in range(3))
    error = _EPSILON + 1e-15 * (math.hypot(*u) + math.hypot(*v))
    return (volume > error) - (volume < -error)


def _edges_cross(a: Vector, b: Vector, c: Vector, d: Vector) -> bool:
    signs = {_get_orientation(*corners) for corners in ((a, c, b), (c, b, d), (b, d, a), (d, a, c))}
    return signs in ({1}, {-1})


def _check_line(points: list[Vector]) -> None:
    if len(points) < 2:
        raise ValueError("A linestring needs two vertices")
    if any(math.dist(a, [-coordinate for coordinate in b]) < 1e-15 for a, b in itertools.pairwise(points)):
        raise ValueError("Vertices are antipodal")


def _check_rings(rings: list[list[Vector]]) -> None:
    for ring in rings:
        if ring[0] != ring[-1]:
            raise ValueError("The first and last vertices of a loop must be the same")
        if len(set(ring)) < 3:
            raise ValueError("Polygon loop should have at least 3 unique vertices")
        if len(set(ring)) < len(ring) - 1:
            raise ValueError("Edge has duplicate vertex with another edge")
        _check_line(ring)
    edges = [edge for ring in rings for edge in itertools.pairwise(ring)]
    if any(_edges_cross(*first, *second) for first, second in itertools.combinations(edges, 2)):
        raise ValueError("Edge crosses another edge")


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text.upper()))]

    def accept(self, token: str) -> bool:
        is_next = self._tokens[-1] == token
        if is_next and token:
            self._tokens.pop()
        return is_next

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(f"Unexpected '{self._tokens[-1]}' in WKT")

    def _read_token(self) -> str:
        return self._tokens.pop() if len(self._tokens) > 1 else ""

    def _read_point(self) -> Vector:
        longitude, latitude = float(self._read_token()), float(self._read_token())
        if not (abs(latitude) <= 90 and math.isfinite(longitude)):
            raise ValueError("Latitude must be between -90 and 90 degrees")
        phi, theta = math.radians(latitude), math.radians(longitude)
        return (math.cos(phi) * math.cos(theta), math.cos(phi) * math.sin(theta), math.sin(phi))

    def _read_list(self, depth: int | None) -> list[Any]:
        """With no depth, the items are geometries."""
        items: list[Any] = []
        self.expect("(")
        while not items or self.accept(","):
            if depth is None:
                items.append(self.read_geometry())
            else:
                items.append(self._read_list(depth - 1) if depth > 1 else self._read_point())
        self.expect(")")
        return items

    def read_geometry(self) -> bool:
        """Returns whether it has a point. Z, M, curves and a third coordinate are syntax errors."""
        name = self._read_token()
        if name != "GEOMETRYCOLLECTION" and name not in _DEPTHS:
            raise ValueError(f"Unexpected '{name}' in WKT")
        if self.accept("EMPTY"):
            return False
        if name == "MULTIPOINT" and self._tokens[-2:] != ["(", "("]:
            return bool(self._read_list(1))
        items = self._read_list(_DEPTHS.get(name))
        parts = items if name.startswith("MULTI") else [items]
        if name.endswith("POINT") and any(len(part) > 1 for part in parts):
            raise ValueError("A point has one pair of coordinates")
        for part in parts if name.endswith("LINESTRING") else ():
            _check_line(part)
        if name.endswith("POLYGON"):
            _check_rings([ring for part in parts for ring in part])
        return any(items)


def read_wkt(text: str) -> str:
    """Raises ValueError for what BigQuery rejects."""
    if text.lstrip().startswith(("{", "00", "01")):
        raise unsupported("a GEOGRAPHY in GeoJSON or WKB")
    parser = _Parser(text)
    has_points = parser.read_geometry()
    parser.expect("")
    return text if has_points else EMPTY
