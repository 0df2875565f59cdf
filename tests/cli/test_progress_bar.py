import pytest

from nearwise._utils.messages import steps, watcher
from nearwise._utils.parallel import run_tasks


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


def test_a_terminal_gets_the_bar_and_a_pipe_does_not(run, visits, monkeypatch):
    line = "fit visits.csv --target sick --id visit --method covariance -o m.nw"
    assert "\r" not in run(line).stderr
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True, raising=False)
    shown = run(line).stderr
    assert "| 0/5 [" in shown and " \rScoring on held-out rows: fit 3" in shown
