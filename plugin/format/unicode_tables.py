"""Prints unicode_tables.h.

The tables are compiled in, not taken from the C library, because the server and the shipper must assign the same names
on different machines. Changing them renames columns.
"""

import sys
import unicodedata

# BigQuery's Unicode version is undocumented, but includes every character of version 3.2.
OLD_UNICODE = unicodedata.ucd_3_2_0


def is_name_character(code: int) -> bool:
    categories = {database.category(chr(code)) for database in (OLD_UNICODE, unicodedata)}
    return all(category[0] in "LMN" or category in ("Pc", "Pd") for category in categories)


def build_name_ranges() -> list[list[int]]:
    ranges: list[list[int]] = []
    for code in filter(is_name_character, range(0x80, sys.maxunicode + 1)):
        if ranges and ranges[-1][1] == code - 1:
            ranges[-1][1] = code
        else:
            ranges.append([code, code])
    return ranges


def build_fold_ranges() -> list[list[int]]:
    ranges: list[list[int]] = []
    for code in filter(is_name_character, range(0x80, sys.maxunicode + 1)):
        upper = chr(code).upper()
        shift = ord((upper if len(upper) == 1 else chr(code)).lower()[0]) - code
        if shift == 0:
            continue
        if ranges:
            first, last, step, last_shift = ranges[-1]
            if shift == last_shift and code - last in ((1, 2) if first == last else (step,)):
                ranges[-1] = [first, code, code - last, shift]
                continue
        ranges.append([code, code, 1, shift])
    return ranges


def print_table(declaration: str, rows: list[str], per_line: int) -> None:
    print(f"\nstatic const {declaration}[] = {{")
    for start in range(0, len(rows), per_line):
        print("\t" + " ".join(rows[start : start + per_line]))
    print("};")


print("/* Printed by unicode_tables.py. */\n/* clang-format off */")
print_table("CodeRange name_ranges", [f"{{{a:#x}, {b:#x}}}," for a, b in build_name_ranges()], 5)
print_table("FoldRange fold_ranges", [f"{{{{{a:#x}, {b:#x}}}, {c}, {d}}}," for a, b, c, d in build_fold_ranges()], 3)
