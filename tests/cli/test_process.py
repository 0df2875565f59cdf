"""What only a real process shows: its imports, signals, pipes and exit."""

import gzip
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import nearwise as nw
from nearwise._cli import main

NEARWISE = [sys.executable, "-m", "nearwise"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def test_help_loads_no_heavy_package():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nearwise", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pandas", "sklearn", "pyarrow"}
    assert "neighbors" in done.stdout


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_has_help(run, name):
    assert f"Usage: nearwise {name}" in run(name, "--help").stdout


def test_version_and_no_arguments(run):
    assert run("--version").stdout == f"nearwise {nw.__version__}\n"
    listed = run("", status=2).stderr
    assert "Commands:" in listed and "...\n" not in listed.partition("Commands:")[2]


def test_demo_needs_no_file_and_predicts_well(run, one_fold, monkeypatch):
    monkeypatch.setattr("nearwise._cli.demo._N_PATIENTS", 200)  # for speed
    result = run("demo --keep here")
    lines = [
        line.split(",") for line in result.stdout.splitlines() if line[:2] in ("P0", "P1", "P2")
    ]
    predictions = lines[:4]
    assert sum(line[1] == line[-1] for line in predictions) >= 3
    said = re.findall(r"Of these \d+ patients like (P\d+), .* The model says", result.output)
    assert said == [line[0] for line in predictions]
    assert "ROC AUC" in result.stderr and "simulated" in result.stdout
    assert len(nw.load("here/sepsis.nw").predict(pd.read_csv("here/new_patients.csv"))) == 4


@posix
def test_a_closed_pipe_ends_quietly(new):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*NEARWISE, "predict", "sick.nw", "new.csv"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@posix
def test_a_write_that_fails_leaves_the_old_file(refusal, new, monkeypatch):
    import resource

    monkeypatch.setattr("sys.dont_write_bytecode", True)  # or the limit would cut that short too
    Path("out.csv").write_text("as it was")
    before = set(Path().iterdir())
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, usual[1]))
    try:
        message = refusal("neighbors sick.nw new.csv -o out.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert message == "Error: out.csv: File too large."
    assert Path("out.csv").read_text() == "as it was"
    assert set(Path().iterdir()) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_standard_output():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*NEARWISE, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: No space left on device.\n")


STALLED_WRITE = """
import signal, time, click
from nearwise._cli import main, predict
from nearwise._io.atomic import write_whole

@click.command()
def stall():
    with write_whole("out.csv") as stream:
        stream.write(b"half")
        print("writing", flush=True)
        time.sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
predict.command = stall
main(["predict"])
"""


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_in_mid_write_leaves_the_old_file(run, name, status):
    Path("out.csv").write_text("as it was")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STALLED_WRITE], **pipes) as process:
        assert process.stdout.readline() == "writing\n"
        assert len(list(Path().iterdir())) == 2
        process.send_signal(getattr(signal, name))
        said = process.communicate()[1]
    assert (process.returncode, len(said.splitlines())) == (status, 1)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("out.csv", "as it was")
    ]


@posix
def test_ctrl_c_in_a_fit_on_two_threads(visits):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with subprocess.Popen(
        [*NEARWISE, "fit", "visits.csv", "--target", "sick", "--jobs", "2", "-o", "sick.nw"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if line.startswith("Training"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert said.endswith("Interrupted.\n") and "Traceback" not in said
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


CAPPED = """
import re, resource, sys
from pathlib import Path
from nearwise._cli import main
from nearwise._io.reading import delimited

delimited.BLOCK_CHARACTERS //= 4

def run(line):
    try:
        main(line.split())
    except SystemExit as end:
        print(end.code)

run("predict sick.nw new.csv -o out.csv")
used = int(re.search(r"VmData:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 150 * 2**20,) * 2)
for line in sys.argv[1:]:
    run(line)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_table_larger_than_a_memory_cap(new):
    """180 MB can be predicted in 150 MB. Holding it all cannot, and that is said in one line."""
    text = new.assign(note="long text " * 1500).to_csv(index=False).encode()
    header, _, rows = text.partition(b"\n")
    Path("t.csv.gz").write_bytes(gzip.compress(header + b"\n") + gzip.compress(rows, 1) * 400)
    lines = ["predict sick.nw t.csv.gz --jobs 1 -o all.csv", "fit t.csv.gz --target sick -o m.nw"]
    # Arrow's own allocator reserves address space that it does not use, which a cap would count.
    env = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *lines], env=env, capture_output=True, text=True
    )
    assert done.stdout.split() == ["0", "0", "2"], done.stderr
    assert done.stderr.startswith("Error: There is not enough memory")
    assert len(done.stderr.splitlines()) == 1
    expected = pd.read_csv("out.csv")["prediction"].tolist()
    assert pd.read_csv("all.csv")["prediction"].tolist() == expected * 400


def test_a_terminal_gets_fewer_digits_than_a_file(run, table_of, new, monkeypatch):
    line = "predict days.nw new.csv --show signal"
    exact = table_of(line)
    monkeypatch.setattr("nearwise._cli.console.sys", Mock(**{"stdout.isatty.return_value": True}))
    shown = table_of(line)
    assert 10 < exact["prediction"].max() < 100
    assert shown["prediction"].tolist() == exact["prediction"].round(3).tolist()
    assert shown["signal"].tolist() == new["signal"].tolist()
    run(f"{line} -o out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), exact)


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "Full"), 2)]
)
def test_a_late_fault_changes_none_of_a_runs_files(
    run, visits, one_fold, monkeypatch, fault, status
):
    def fail(*_):
        raise fault

    monkeypatch.setattr("nearwise.save", fail)
    Path("scores.csv").write_text("as it was")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    line = "fit visits.csv --target sick --method lfda --scores scores.csv -o sick.nw"
    assert run(line, status=status).stderr.endswith("No file was changed after all.\n")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("locked", ["scores.csv", "sick.nw"])
@pytest.mark.parametrize("has_scores", [True, False])
def test_a_locked_output_changes_none_of_a_runs_files(
    run, visits, one_fold, monkeypatch, locked, has_scores
):
    def replace(draft, target, usual=Path.replace):
        if target.name == locked:
            raise PermissionError(13, "Access is denied", str(draft), None, str(target))
        return usual(draft, target)

    if has_scores:
        Path("scores.csv").write_text("as it was")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(Path, "replace", replace)
    line = "fit visits.csv --target sick --method lfda --scores scores.csv -o sick.nw"
    said = run(line, status=2).stderr
    assert said.endswith(f"{locked}: Access is denied. No file was changed after all.\n")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("mode", "cause"), [("xb", "takes no new file"), ("r+b", "has it open")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(
    run, visits, monkeypatch, mode, cause
):
    def guarded(path, how="r", *rest, usual=Path.open, **options):
        if how == mode:  # permissions would not stop root
            raise PermissionError(13, "Permission denied", str(path))
        return usual(path, how, *rest, **options)

    monkeypatch.setattr(Path, "open", guarded)
    (said,) = run("fit visits.csv --target sick -o sick.nw", status=2).stderr.splitlines()
    assert said.startswith("Error: Cannot write sick.nw") and cause in said
