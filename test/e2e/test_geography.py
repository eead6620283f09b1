"""PostGIS values as GEOGRAPHY. `make test-full` installs PostGIS."""

import random

import pytest
from harness.compare import Expectation
from harness.seeds import list_seeds

pytestmark = pytest.mark.slow
TABLE = "public.place"
TYPES = {"planar": "GEOGRAPHY", "spherical": "GEOGRAPHY"}
EXPECTATION = Expectation(types=TYPES)
SQUARE = "(0 0,4 0,4 4,0 4,0 0)"
HOLE = "(1 1,1 3,3 3,3 1,1 1)"
ISLAND = "(1.5 1.5,2.5 1.5,2 2.5,1.5 1.5)"
# From EWKT to the WKT that BigQuery must get, or None. SRID 4326 is added where there is none.
SHAPES = {
    "POINT(13.404954 52.520008)": "POINT(13.404954 52.520008)",
    "POINT(0.30000000000000004 1e-7)": "POINT(0.30000000000000004 1e-07)",
    "POINT ZM(1 2 3 4)": "POINT(1 2)",
    "POINT EMPTY": "GEOMETRYCOLLECTION EMPTY",
    "MULTIPOINT(1 2,3 4)": "MULTIPOINT((1 2),(3 4))",
    "LINESTRING(0 0,0 0,2 2,2 0,0 2)": "LINESTRING(0 0,2 2,2 0,0 2)",
    "MULTILINESTRING((0 0,1 1),(2 2,3 3))": "MULTILINESTRING((0 0,1 1),(2 2,3 3))",
    f"POLYGON({SQUARE},{HOLE})": f"POLYGON({SQUARE},{HOLE})",
    "POLYGON((0 0,0 4,4 4,4 0,0 0),(1 1,3 1,3 3,1 3,1 1))": f"POLYGON({SQUARE},{HOLE})",
    f"MULTIPOLYGON(({SQUARE},{HOLE}),({ISLAND}))": f"MULTIPOLYGON(({SQUARE},{HOLE}),({ISLAND}))",
    "POLYGON((5 0,5 1,5 2,5 3,4 3,5 0))": "POLYGON((5 0,5 1,5 2,5 3,4 3,5 0))",
    "POLYGON((-179 0,179 0,179 1,-179 0))": "POLYGON((-179 0,179 1,179 0,-179 0))",
    "POLYGON((0 80,-120 80,120 80,0 80))": "POLYGON((0 80,120 80,-120 80,0 80))",
    f"GEOMETRYCOLLECTION(POINT(9 9),GEOMETRYCOLLECTION(LINESTRING EMPTY,POLYGON({SQUARE})))": (
        f"GEOMETRYCOLLECTION(POINT(9 9),POLYGON({SQUARE}))"
    ),
    "SRID=3857;POINT(1 2)": None,
    "SRID=0;POINT(1 2)": None,
    "POINT(1 91)": None,
    "CIRCULARSTRING(0 0,1 1,2 0)": None,
    "LINESTRING(0 0,180 0)": None,
    "LINESTRING(1 1,1 1)": None,
    "POLYGON((0 0,2 2,2 0,0 2,0 0))": None,
    "POLYGON((0 0,2 0,1 0,0 0))": None,
    "POLYGON((0 0,2 0,1 1,2 2,0 2,1 1,0 0))": None,
    "POLYGON((0 0,120 0,-120 0,0 0))": None,
    # Valid in the plane, but the geodesic along latitude 60 bulges across the notch.
    "POLYGON((0 60,60 60,60 70,30 61,0 70,0 60))": None,
    f"POLYGON({HOLE},{SQUARE})": None,
    f"POLYGON({SQUARE},{HOLE},{ISLAND})": None,
    f"POLYGON({SQUARE},(0 0,1 2,2 1,0 0))": None,
    f"MULTIPOLYGON(({SQUARE}),({ISLAND}))": None,
}


@pytest.fixture
def places(pipeline):
    if not pipeline.source.fetch_value("SELECT count(*) FROM pg_available_extensions WHERE name = 'postgis'"):
        pytest.skip("this server has no PostGIS")
    pipeline.source.run_script("""
        CREATE EXTENSION postgis;
        CREATE TABLE place (id int PRIMARY KEY, planar geometry, spherical geography);
    """)
    pipeline.configure(rules=[{"table": TABLE, "types": TYPES, "cluster": ["planar"]}])
    return pipeline


def insert_shapes(database, first_id, shapes):
    for index, ewkt in enumerate(shapes):
        text = ewkt if ewkt.startswith("SRID") else f"SRID=4326;{ewkt}"
        database.execute("INSERT INTO place VALUES (%s, %s, 'POINT(1 2)')", [first_id + index, text])


def select_shapes(pipeline):
    return [wkt for (wkt,) in pipeline.select(TABLE, "replica", "ST_ASTEXT(planar)", "ORDER BY id")]


@pytest.mark.emulated
@pytest.mark.parametrize(("decoder", "transport"), [("wal2bq", "stream"), ("pgoutput", "load")])
def test_shapes_are_oriented_or_kept_only_in_exact(places, decoder, transport):
    places.configure(decoder=decoder, transport=transport)
    insert_shapes(places.source, 100, SHAPES)
    places.run_once()
    insert_shapes(places.source, 200, SHAPES)
    places.catch_up(TABLE, expectation=EXPECTATION)
    assert select_shapes(places) == [*SHAPES.values()] * 2
    places.run_command("verify")


def test_a_default_an_unchanged_toast_value_and_erase(places):
    places.source.run_script("""
        ALTER TABLE place DROP spherical, ADD name text, ALTER planar SET STORAGE EXTERNAL;
        INSERT INTO place VALUES (1, ST_Buffer('SRID=4326;POINT(1 2)'::geometry, 1, 40), 'keep-me');
        INSERT INTO place VALUES (2, 'SRID=4326;POINT(1 2)', 'forget-me');
    """)
    places.run_once()
    places.source.run_script(f"""
        ALTER TABLE place ADD spherical geography DEFAULT 'POLYGON({HOLE})';
        UPDATE place SET id = 3 WHERE id = 1;
    """)
    places.catch_up(TABLE, expectation=EXPECTATION)
    assert places.select(TABLE, "log_table", "COUNTIF('planar' IN UNNEST(_unchanged))") == [(1,)]
    assert places.select(TABLE, "replica", "COUNT(planar), COUNT(spherical)") == [(2, 2)]
    places.run_command("resync", TABLE)
    places.source.execute("DELETE FROM place WHERE id = 2")
    places.run_command("erase", TABLE, "--key", '{"id": 2}')
    assert places.bigquery.find_tables_containing("forget-me") == []


def generate_multipolygon(rng):
    """About 100 m wide, so that geodesics and straight lines differ by far less than any gap is likely to be."""
    longitude, latitude = rng.uniform(-179, 179), rng.uniform(-70, 70)

    def generate_ring(radius):
        x, y = longitude + rng.uniform(-2e-4, 2e-4), latitude + rng.uniform(-2e-4, 2e-4)
        points = [
            f"{x + rng.uniform(-radius, radius)} {y + rng.uniform(-radius, radius)}" for _ in range(rng.randint(3, 4))
        ]
        return f"({','.join([*points, points[0]])})"

    polygons = [[generate_ring(radius), *[generate_ring(radius / 20)] * rng.randint(0, 1)] for radius in (2e-3, 1e-4)]
    return f"MULTIPOLYGON({','.join(f'({",".join(rings)})' for rings in polygons[: rng.randint(1, 2)])})"


@pytest.mark.emulated
@pytest.mark.parametrize("seed", list_seeds([], range(1)))
def test_validity_and_orientation_agree_with_postgis(places, seed):
    rng = random.Random(seed)
    insert_shapes(places.source, 0, [generate_multipolygon(rng) for _ in range(1000)])
    places.run_once()
    stored = select_shapes(places)
    matches = places.source.fetch_rows(
        """
        SELECT id FROM place JOIN unnest(%s::text[]) WITH ORDINALITY AS stored(wkt, ordinal) ON ordinal = id + 1
        WHERE CASE WHEN ST_IsValid(planar) THEN ST_OrderingEquals(ST_Multi(ST_GeomFromText(wkt, 4326)),
                                                                  ST_ForcePolygonCCW(planar))
                   ELSE wkt IS NULL END
        """,
        [stored],
    )
    assert set(range(len(stored))) - {row_id for (row_id,) in matches} == set()
    assert 100 < stored.count(None) < 900


@pytest.mark.emulated
def test_resync_where_evaluates_a_stored_shape(places):
    insert_shapes(places.source, 1, ["POINT(1 2)", "POINT(3 4)"])
    places.run_once()
    replica = places.bigquery.quote(places.get_table(TABLE).replica)
    places.bigquery.query(f"INSERT INTO {replica} SELECT * FROM {replica} WHERE id = 1")
    places.run_command("resync", TABLE, "--where", "public.ST_X(planar) = 1")
    places.assert_replicated(TABLE, expectation=EXPECTATION)
