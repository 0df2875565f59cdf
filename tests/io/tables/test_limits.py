"""Files past the stated limits are refused, and large ones streamed, in little memory."""

import gzip
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

import nearwise as nw
from nearwise._io.reading import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED = """
import re, resource, sys
from pathlib import Path
import python_calamine
from nearwise._io.reading import delimited
from nearwise._io.tables import read_table, sample_table

Path("warm.csv").write_text("a,b\\n1,x\\n")
read_table("warm.csv")
used = int(re.search(r"VmData:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
spare = int(sys.argv[2]) * 2**20
delimited.BLOCK_CHARACTERS = min(delimited.BLOCK_CHARACTERS, spare // 50)
resource.setrlimit(resource.RLIMIT_DATA, (used + spare,) * 2)
for name in sys.argv[3:]:
    try:
        print(eval(sys.argv[1]))
    except ValueError as error:
        print(error)
"""


def capped(folder, expression, names, spare=400):
    """What a process with this many MB to spare prints for each file."""
    command = [sys.executable, "-c", CAPPED, expression, str(spare), *names]
    # Arrow's own allocator reserves address space that it does not use, which a cap would count.
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(names, done.stdout.splitlines(), strict=True))


def test_refusals_under_a_memory_cap(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(limits.MAX_WHOLE_BYTES + 1)  # a hole, which takes no disk space
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 2**22) * 256)
    (tmp_path / "wide.csv").write_text("a," * 5_000_000 + "\n1\n")
    (tmp_path / "line.csv").write_text("a,b\n" + "x" * (limits.MAX_ROW_CHARACTERS + 1))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "corner.xlsx")
    book = openpyxl.Workbook(write_only=True)  # which declares no size
    sheet = book.create_sheet()
    for row in ([1], *[[]] * 9000, [None] * 9000 + [1]):
        sheet.append(row)
    book.save(tmp_path / "stray.xlsx")
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.getinfo("xl/sharedStrings.xml").file_size = 3 * 2**30
    causes = {
        "huge.csv": "more than 16 GB",
        "bomb.csv.gz": "500 times its size",
        "wide.csv": "the limit is 250,000",
        "line.csv": "line 2 is longer",
        "corner.xlsx": "XFD1048576",
        "stray.xlsx": "cell MHE9002, past the limit of 20,000,000",
        "bomb.xlsx": "500 times its size",
    }
    for name, message in capped(tmp_path, "read_table(name).shape", causes).items():
        assert message.startswith(name) and causes[name] in message


def test_a_file_larger_than_the_cap_is_sampled(tmp_path):
    rows = gzip.compress(("1.5," + "long text " * 100 + "\n").encode() * 10_000, 1)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,note\n") + rows * 16)
    expression = "(lambda frame, n: (frame.shape, n))(*sample_table(name, 1000))"
    assert capped(tmp_path, expression, ["t.csv.gz"], 150) == {"t.csv.gz": "((1000, 2), 160000)"}


def test_the_limit_on_columns_is_exact(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 3)
    assert nw.read_table(saved("a,b,c\n1,2,3\n")).shape == (1, 3)
    with pytest.raises(ValueError, match="has 4 columns"):
        nw.read_table(saved("a,b,c,d\n1,2,3,4\n"))


def test_formatted_cells_do_not_count(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "t.xlsx")
    assert nw.read_table(tmp_path / "t.xlsx").shape == (1, 2)
