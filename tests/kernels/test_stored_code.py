import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import quantscore_kernels

PROGRAM = """
import sys, numpy as np
from quantscore_kernels import keys
out = np.empty(1, np.uint64)
keys.hash_keys(np.zeros(1, np.uint32), np.ones(1, np.uint64), np.ones(1, np.int64), np.ones(1, np.int64), out)
print(out[0], "numba" in sys.modules)
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(
        Path(quantscore_kernels.__file__).parent,
        tmp_path / "quantscore_kernels",
        ignore=shutil.ignore_patterns("__pycache__"),
    )


def run(package, **settings):
    environment = (
        {name: text for name, text in os.environ.items() if name != "QS_KERNEL_CACHE"}
        | {"PYTHONPATH": str(package.parent)}
        | settings
    )
    return subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True
    ).stdout.split()


def test_code_is_reused_until_it_is_damaged_or_a_helper_in_another_file_changes(package):
    answer, compiled = run(package)
    assert compiled == "True"
    assert run(package) == [answer, "False"]
    (stored,) = package.glob("__pycache__/kernels-*/*")
    stored.write_bytes(stored.read_bytes()[:-50])
    assert run(package) == [answer, "True"]
    helper = package / "grouping.py"
    helper.write_text(helper.read_text().replace("np.uint64(29)", "np.uint64(28)"))
    assert run(package)[0] != answer


def test_it_runs_where_nothing_can_be_stored(package):
    (package / "__pycache__").write_text("a file in the way stops even root")
    assert run(package, HOME="/dev/null", XDG_CACHE_HOME="")[1] == "True"
