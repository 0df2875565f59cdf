import re

import pytest

from nearwise._utils.messages import holding, shows_bar, steps
from nearwise._utils.parallel import run_tasks


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_only_the_outermost_work_is_watched_and_a_failure_ends_it(n_jobs, capsys):
    def inverse(value):
        with steps(range(5), 5) as inner:
            return sum(inner) / value

    with holding(shows_bar, True):
        assert run_tasks(inverse, [(1,), (2,), (5,)], n_jobs, count=3) == [10, 5, 2]
        assert set(re.findall(r"\d/(\d) \[", capsys.readouterr().err)) == {"3"}
        with pytest.raises(ZeroDivisionError):
            run_tasks(inverse, [(0,), (2,)], n_jobs, count=2)
        assert re.search(r"0/2 \[.*\r +\r$", capsys.readouterr().err)


def test_a_terminal_gets_the_bar_and_a_pipe_does_not(run, visits, monkeypatch):
    line = "fit visits.csv --target sick --id visit --method covariance -o m.nw"
    assert "\r" not in run(line).stderr
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True, raising=False)
    shown = run(line).stderr
    assert "| 0/5 [" in shown and " \rScoring on held-out rows: fit 3" in shown
