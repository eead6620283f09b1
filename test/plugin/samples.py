"""Seeded random input text for each type that has a direct path, biased towards boundary values."""

import json
import struct
from collections.abc import Callable
from random import Random

CHARACTERS = [*'abc XYZ 019 ,{}"\\/\n\t\x01\x1f\x7f', "é", "色", "\u2028", "🌿"]


def generate_digits(rng: Random, max_length: int) -> str:
    return "".join(rng.choices(rng.choice(["0123456789", "09", "0001", "9"]), k=rng.randint(1, max_length)))


def make_integer_generator(bits: int) -> Callable[[Random], str]:
    def generate(rng: Random) -> str:
        boundaries = [
            -(2 ** (bits - 1)),
            2 ** (bits - 1) - 1,
            10 ** rng.randint(0, bits * 3 // 10 - 1) - rng.randint(0, 1),
        ]
        return str(
            rng.choice([*boundaries, *(rng.choice([1, -1]) * rng.getrandbits(rng.randrange(bits)) for _ in range(4))])
        )

    return generate


def make_float_generator(struct_format: str) -> Callable[[Random], str]:
    def generate(rng: Random) -> str:
        any_bits = struct.unpack(struct_format, rng.randbytes(struct.calcsize(struct_format)))[0]
        return str(
            rng.choice(
                [
                    any_bits,
                    any_bits,
                    rng.random(),
                    rng.randint(-99, 99),
                    rng.choice(["nan", "inf", "-inf", "-0"]),
                ]
            )
        )

    return generate


def make_decimal_generator(integer_digits: int, scale: int) -> Callable[[Random], str]:
    def generate(rng: Random) -> str:
        if rng.random() < 0.03:
            return "NaN"
        return (
            rng.choice(["", "-"])
            + generate_digits(rng, integer_digits)
            + rng.choice(["", "." + generate_digits(rng, scale)])
        )

    return generate


def generate_date(rng: Random) -> str:
    year = rng.choice([1, 1582, 1900, 2000, 9999, 10000, rng.randint(1, 12000), rng.randint(1970, 2040)])
    return f"{year:04}-" + rng.choice(
        ["01-01", "02-28", "03-01", "12-31", f"{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"]
    )


def generate_time(rng: Random) -> str:
    clock = f"{rng.randrange(24)}:{rng.randrange(60)}:{rng.choice([0, 10, 59])}.{generate_digits(rng, 6)}"
    return rng.choice([clock, clock, clock, "00:00", "24:00", "23:59:59.999999"])


def make_datetime_generator(*parts: Callable[[Random], str]) -> Callable[[Random], str]:
    def generate(rng: Random) -> str:
        if rng.random() < 0.08:
            return rng.choice(["infinity", "-infinity", "0001-12-31 BC", "4000-02-03 BC", "2024-02-29"])
        return " ".join(part(rng) for part in parts)

    return generate


def generate_text(rng: Random) -> str:
    weights = [rng.choice([0, 0, 1, 30]) for _ in CHARACTERS[1:]]
    chunk = "".join(rng.choices(CHARACTERS, [100, *weights], k=rng.choice([0, 3, 15, 16, 17, 33, rng.randrange(90)])))
    return chunk * (300 if rng.random() < 0.02 else 1)


def generate_json_number(rng: Random) -> str:
    plain = f"{int(generate_digits(rng, 21))}.{generate_digits(rng, 18)}"
    near_double = f"{rng.random() * 10 ** rng.randint(-8, 17):.{rng.choice([15, 16])}e}"
    exponent = f"{rng.randint(1, 9)}e{rng.randint(-330, 330)}"
    boundary = str(rng.choice([2**63, 2**64]) + rng.randint(-1, 1))
    choices = [
        str(rng.randrange(999)),
        repr(rng.random() * 10 ** rng.randint(-12, 18)),
        plain,
        near_double,
        exponent,
        boundary,
    ]
    return rng.choice(["", "-"]) + rng.choices(choices, [12, 12, 1, 2, 1, 1])[0]


def generate_document(rng: Random, depth: int = 0) -> str:
    count = rng.choice([0, 1, 2, 3, 40 if depth == 0 else 2])
    match rng.randrange(6 if depth < 3 else 4):
        case 0:
            return rng.choice(["null", "true", "false"])
        case 1:
            return json.dumps(generate_text(rng)[:50], ensure_ascii=rng.random() < 0.5)
        case 2 | 3:
            return generate_json_number(rng)
        case 4:
            return "[" + ",\n".join(generate_document(rng, depth + 1) for _ in range(count)) + "]"
    return "{" + ",".join(f'"k{rng.randrange(999)}" : {generate_document(rng, depth + 1)}' for _ in range(count)) + "}"


SCALARS: dict[str, Callable[[Random], str]] = {
    "bool": lambda rng: rng.choice("tf"),
    "int2": make_integer_generator(16),
    "int4": make_integer_generator(32),
    "int8": make_integer_generator(64),
    "oid": lambda rng: str(rng.getrandbits(32)),
    "float4": make_float_generator("f"),
    "float8": make_float_generator("d"),
    "numeric": make_decimal_generator(42, 70),
    "numeric(12,2)": make_decimal_generator(9, 4),
    "numeric(38,9)": make_decimal_generator(28, 11),
    "uuid": lambda rng: rng.randbytes(16).hex(),
    "date": make_datetime_generator(generate_date),
    "time": generate_time,
    "timestamp": make_datetime_generator(generate_date, generate_time),
    "timestamptz": make_datetime_generator(
        generate_date, generate_time, lambda rng: rng.choice(["+00", "-11", "+05:45"])
    ),
    "text": generate_text,
    "char(5)": lambda rng: generate_text(rng)[:5],
    "bytea": lambda rng: "\\x" + rng.randbytes(rng.choice([0, 1, 2, 3, 50, 800])).hex(),
    "json": generate_document,
    "jsonb": generate_document,
}


def generate_array(rng: Random, element: Callable[[Random], str]) -> str:
    items = ['"' + element(rng).replace("\\", "\\\\").replace('"', '\\"') + '"' for _ in range(rng.randrange(5))]
    flat = "{" + ",".join(items) + "}"
    irregular = ["{" + ",".join([*items, "NULL"]) + "}", f"{{{flat},{flat}}}", f"[0:{len(items) - 1}]={flat}"]
    return rng.choice(irregular) if items and rng.random() < 0.2 else flat
