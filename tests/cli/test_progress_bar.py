import io
import os
import subprocess
import sys

import pytest

from nearwise._cli.progress_bar import ProgressBar
from nearwise._utils.messages import steps, watcher
from nearwise._utils.parallel import run_tasks


def test_the_bar_gives_the_time_left_and_then_clears_its_line():
    stream = io.StringIO()
    bar = ProgressBar(stream, iter([0, 100, 100, 100.5, 110, 400, 410]).__next__)
    bar(0, 8)
    bar(1, 8)
    assert stream.getvalue() == ""  # half a second is not long
    bar(2, 8)
    assert stream.getvalue().endswith("[######------------------] 2 of 8, about 30 s left")
    bar(4, 8)
    assert stream.getvalue().endswith("4 of 8, about 5 min left")
    bar(8, 8)
    assert stream.getvalue().endswith(" \r")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_only_the_outermost_work_is_watched_and_a_failure_ends_it(n_jobs):
    def inverse(value):
        with steps(range(5), 5) as inner:
            return sum(inner) / value

    told = []
    token = watcher.set(lambda done, count: told.append((done, count)))
    try:
        assert run_tasks(inverse, [(1,), (2,), (5,)], n_jobs, count=3) == [10, 5, 2]
        assert sorted(set(told)) == [(0, 3), (1, 3), (2, 3), (3, 3)]
        with pytest.raises(ZeroDivisionError):
            run_tasks(inverse, [(0,), (2,)], n_jobs, count=2)
        assert told[-1] == (2, 2)
    finally:
        watcher.reset(token)


def test_a_terminal_gets_the_bar_and_a_pipe_does_not(visits):
    pty = pytest.importorskip("pty")
    code = "import nearwise._cli as c, nearwise._cli.progress_bar as b; b._PATIENCE = 0; c.main()"
    line = "fit visits.csv --target sick --id visit --method covariance -o m.nw"
    command = [sys.executable, "-c", code, *line.split()]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stderr=theirs):
        os.close(theirs)
        shown = b""
        try:
            while part := os.read(ours, 4096):
                shown += part
        except OSError:  # how Linux ends a terminal
            pass
    os.close(ours)
    assert b"2 of 5, about" in shown and b" \rScoring on held-out rows: fit 3" in shown
    assert b"\r" not in subprocess.run(command, capture_output=True, check=True).stderr
