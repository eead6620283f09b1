"""INTERVAL values, which are stored as their canonical text, Y-M D H:M:S[.F]. Readers raise ValueError."""

import re
import struct

SECOND = 1_000_000
HOUR = 3600 * SECOND
_LIMITS = (120_000, 3_660_000, 87_840_000 * HOUR)
_LITERAL = re.compile(r"([+-]?)(\d+)-(\d+) ([+-]?\d+) ([+-]?)(\d+):(\d+):(\d+)(?:\.(\d{1,6}))?", re.ASCII)
# A load job needs the designator T, and BigQuery's examples have every part.
_ISO = re.compile(r"P(-?\d+)Y(-?\d+)M(-?\d+)DT(-?\d+)H(-?\d+)M(-?)(\d+)(?:\.(\d{1,6}))?S", re.ASCII)
# ZetaSQL's layout: microseconds, days, and a word with the months' sign in bit 31 and their magnitude from bit 13.
_PACKED = struct.Struct("<qiI")


def format_parts(months: int, days: int, micros: int) -> str:
    if any(abs(part) > limit for part, limit in zip((months, days, micros), _LIMITS, strict=True)):
        raise ValueError("Interval field is out of range")
    seconds, fraction = divmod(abs(micros), SECOND)
    decimals = f".{fraction:06d}".removesuffix("000") if fraction else ""
    clock = f"{'-' * (micros < 0)}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}{decimals}"
    return f"{'-' * (months < 0)}{abs(months) // 12}-{abs(months) % 12} {days} {clock}"


def _match(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(text)):
        raise ValueError(f"Invalid INTERVAL value: {text[:100]}")
    return match.groups("0")


def parse_literal(text: str) -> tuple[int, int, int]:
    """Returns the months, days and microseconds."""
    date_sign, years, months, days, time_sign, hours, minutes, seconds, fraction = _match(_LITERAL, text)
    micros = ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * SECOND + int(fraction.ljust(6, "0"))
    return int(f"{date_sign}{int(years) * 12 + int(months)}"), int(days), int(f"{time_sign}{micros}")


def read_literal(text: str) -> str:
    return format_parts(*parse_literal(text))


def read_iso(text: str) -> str:
    years, months, days, hours, minutes, sign, seconds, fraction = _match(_ISO, text)
    micros = (int(hours) * 60 + int(minutes)) * 60 * SECOND + int(sign + seconds + fraction.ljust(6, "0"))
    return format_parts(int(years) * 12 + int(months), int(days), micros)


def pack(text: str) -> bytes:
    months, days, micros = parse_literal(text)
    return _PACKED.pack(micros, days, (months < 0) << 31 | abs(months) << 13)


def unpack(data: bytes) -> str:
    micros, days, word = _PACKED.unpack(data.ljust(_PACKED.size, b"\0"))
    months = word >> 13 & 0x3FFFF
    return format_parts(-months if word >> 31 else months, days, micros)
