"""check_modules.py accepts a valid tree, and rejects each kind of violation when it is added to that tree."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKER = Path(__file__).with_name("check_modules.py")


def define_function(name, body="", return_type="void"):
    return f"{return_type}\n{name}(void)\n{{\n\t{body}\n}}\n"


VALID_TREE = {
    "plugin/compat.h": "",
    "plugin/format/buffer.h": "void buffer_grow(void);\n" + define_function("append", "buffer_grow();", "static void"),
    "plugin/values/memory.c": '#include "compat.h"\n' + define_function("buffer_grow"),
    "plugin/values/encoder.h": '#include "format/buffer.h"\n',
    "plugin/tables/cache.h": '#include "values/encoder.h"\nvoid route_change(void);\n',
    "plugin/tables/route.c": '#include "cache.h"\n' + define_function("route_change"),
    "plugin/wal2bq.c": '#include "tables/cache.h"\n',
    "shipper/common/clock.h": "",
    "shipper/common/error.h": '#include "format/buffer.h"\n',
    "shipper/model/schema.h": '#include "common/error.h"\n',
    "shipper/state/table.c": '#include "model/schema.h"\n',
    "shipper/runtime/runtime.h": "void start_worker(void);\nvoid run_loop(void);\n",
    "shipper/runtime/worker.c": '#include "runtime/runtime.h"\n' + define_function("start_worker"),
    "shipper/runtime/loop.c": '#include "runtime/runtime.h"\n' + define_function("run_loop", "start_worker();"),
    "shipper/main.c": '#include "runtime/runtime.h"\n' + define_function("main", "run_loop();"),
}


def run_checker(root, additions):
    for name in VALID_TREE.keys() | additions.keys():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(VALID_TREE.get(name, "") + additions.get(name, ""))
    return subprocess.run([sys.executable, CHECKER, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    "additions",
    [
        {},
        {"shipper/model/schema.h": '/*\n#include "common/clock.h"\n*/\n'},
        {"shipper/runtime/worker.c": define_function("describe", 'puts("run_loop()"); /* run_loop() */')},
        {"shipper/runtime/worker.c": define_function("notify", "callbacks->run_loop(); callbacks[0].run_loop();")},
        {"shipper/common/retry.c": define_function("run_loop", "run_loop();", "static void")},
        {"shipper/common/retry.c": define_function("retry", "int run_loop = 0;")},
        {
            "shipper/common/error.h": "#define REPORT() PRINTF_LIKE(1, 2)\nPRINTF_LIKE(1, 2) void error_set(void);\n",
            "shipper/runtime/loop.c": "\nPRINTF_LIKE(1, 2)\n" + define_function("report", return_type="static void"),
        },
    ],
    ids=["unchanged", "comment", "string", "member", "static-function", "local-variable", "attribute-macro"],
)
def test_valid_tree_passes(tmp_path, additions):
    result = run_checker(tmp_path, additions)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("path", "addition", "expected_message"),
    [
        ("shipper/common/error.h", '#include "model/schema.h"\n', "shipper/common may not depend on shipper/model"),
        ("shipper/common/retry.c", "void run_loop(void);\n" + define_function("retry", "run_loop();"), "uses run_loop"),
        ("shipper/main.c", '#include "values/encoder.h"\n', "shipper may not depend on plugin/values"),
        ("plugin/format/buffer.h", '#include "common/clock.h"\n', "plugin/format may not depend on shipper/common"),
        ("plugin/values/encoder.h", '#include "../tables/cache.h"\n', "plugin/values may not depend on plugin/tables"),
        ("shipper/runtime/worker.c", define_function("restart", "run_loop();"), "shipper/runtime: dependency cycle"),
        ("shipper/runtime/worker.c", "Callback table[] = {run_loop};\n", "shipper/runtime: dependency cycle"),
        ("plugin/tables/cache.h", "#define EVICT() route_change()\n", "plugin/tables: dependency cycle"),
        ("shipper/state/table.c", '#include "common/clock.h"\n', "shipper/state must be pure"),
        ("shipper/model/schema.h", "#include <unistd.h>\n", "shipper/model must be pure"),
        ("shipper/common/error.h", "#include <pthread.h>\n", "includes <pthread.h> through shipper/common/error.h"),
        ("shipper/misc/util.c", "", "shipper/misc: unknown module"),
    ],
)
def test_violation_fails(tmp_path, path, addition, expected_message):
    result = run_checker(tmp_path, {path: addition})
    assert result.returncode == 1
    assert expected_message in result.stdout


def test_empty_directory_fails(tmp_path):
    result = subprocess.run([sys.executable, CHECKER, tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert "no C files" in result.stdout
