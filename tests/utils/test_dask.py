"""A real Dask cluster of worker processes on loopback."""

import os
import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from made_people import people
from sklearn.datasets import make_classification

import nearwise as nw
from nearwise._cli import main
from nearwise._utils import dask as cluster_module
from nearwise._utils.dask import on_cluster
from nearwise._utils.parallel import map_rows, run_tasks

distributed = pytest.importorskip("distributed")

X, y = make_classification(4600, 8, n_informative=5, random_state=0)


def start(n_workers):
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=60,
    )


@pytest.fixture(scope="module")
def client():
    with start(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_default_model_and_its_predictions_equal_the_local_ones(client):
    local = nw.MetricClassifier(random_state=0).fit(X[:400], y[:400])
    with joblib.parallel_config(backend="dask", client=client):
        remote = nw.MetricClassifier(random_state=0).fit(X[:400], y[:400])
        before = tasks_run(client)
        predicted = remote.predict_proba(X)
        assert tasks_run(client) >= before + 2
    np.testing.assert_array_equal(remote.transform(X), local.transform(X))
    np.testing.assert_allclose(predicted, local.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "metric", [nw.KernelMetric(nw.LFDA()), nw.RandomMetric(nw.KernelMetric(nw.LFDA()), n_members=2)]
)
def test_searches_and_maps_are_shared_and_equal_the_local_ones(client, metric):
    groups = np.arange(len(X)) % 7
    model = nw.MetricNeighbors(metric, random_state=0).fit(X[:200], y[:200], groups=groups[:200])
    jobs = (
        (lambda: model.transform(X), 3),
        (lambda: model.metric_.transform(X), 3),
        (lambda: model.kneighbors(X, 3, groups=groups), 6),
    )
    for job, n_tasks in jobs:
        before = tasks_run(client)
        with joblib.parallel_config(backend="dask", client=client):
            remote = job()
        assert tasks_run(client) >= before + n_tasks
        np.testing.assert_allclose(remote, job(), atol=1e-6)


def test_matching_is_shared_and_equals_the_local_result(client, monkeypatch):
    monkeypatch.setattr("nearwise._utils.parallel._LEAST_ROWS_A_TASK", 50)
    records, truth = people(120)
    ends = np.column_stack([np.arange(40), 120 + np.arange(40) // 2 * 2])
    same = np.equal(*truth[ends].T)
    pairs = nw.Pairs(ends[same], ends[~same], n_rows=len(records))
    local = nw.RecordMatcher(random_state=0).fit(records, pairs=pairs).best_matches()
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask", client=client):
        remote = nw.RecordMatcher(random_state=0).fit(records, pairs=pairs)
    assert tasks_run(client) >= before + 6  # the search and two passes over the candidates
    assert remote.best_matches().equals(local)


def test_a_model_is_sent_once_and_again_when_it_changes(client, monkeypatch):
    sent, submit, sums = [], client.submit, X.sum(axis=1)

    def counting(call, *arguments, **settings):
        sent.append(call.content.func is cluster_module._same)
        return submit(call, *arguments, **settings)

    monkeypatch.setattr(client, "submit", counting)
    model = nw.MetricRegressor(nw.Covariance(), n_neighbors=1).fit(X[:100], sums[:100])
    with joblib.parallel_config(backend="dask", client=client):
        np.testing.assert_array_equal(model.predict(X), model.predict(X))
        assert sum(sent) == 1
        predicted = model.add_cases(X[100:200], sums[100:200]).predict(X)
    assert sum(sent) == 2
    np.testing.assert_allclose(predicted[:200], sums[:200])


def test_an_array_arrives_aligned_wherever_its_buffer_falls_in_a_message():
    def carried(value):
        buffers = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        return pickle.loads(pickled, buffers=[memoryview(b"x" + b.raw())[1:] for b in buffers])

    assert not carried(X).flags.aligned
    arrived = carried(cluster_module._Parcel(X)).content
    assert arrived.flags.aligned
    np.testing.assert_array_equal(arrived, X)


def test_rows_come_back_in_order_from_other_processes(client):
    def where(rows):
        return rows[:, 0], np.full(len(rows), os.getpid())

    with on_cluster(client.scheduler.address):
        first, process = map_rows(where, X, None)
        assert (map_rows(where, X[:100], None)[1] == os.getpid()).all()
    np.testing.assert_array_equal(first, X[:, 0])
    assert set(process) <= set(client.run(os.getpid).values())
    assert (map_rows(where, X, 2)[1] == os.getpid()).all()


def test_a_task_may_start_tasks_and_its_error_comes_back(client):
    with on_cluster(client.scheduler.address):
        nested = joblib.delayed(run_tasks)(pow, [(2, 3), (3, 2)], None)
        assert joblib.Parallel()([nested] * 3) == [[8, 9]] * 3
        with pytest.raises(ValueError, match="invalid literal"):
            run_tasks(int, [("1",), ("x",)], None)


def test_the_command_uses_the_scheduler(client, tmp_path):
    table = tmp_path / "table.csv"
    np.savetxt(table, np.c_[X[:200, :3], y[:200]], delimiter=",", header="a,b,c,y", comments="")
    fit = ["fit", str(table), "--target", "y", "--method", "random:xing", "-o"]
    before = tasks_run(client)
    for name, more in ("local", []), ("remote", ["--scheduler", client.scheduler.address]):
        result = CliRunner().invoke(main, [*fit, str(tmp_path / name), *more])
        assert result.exit_code == 0, result.output
    assert tasks_run(client) > before
    local, remote = (nw.load(tmp_path / name).metric_.components_ for name in ("local", "remote"))
    np.testing.assert_array_equal(remote, local)


def test_a_worker_with_another_release_is_refused(client, monkeypatch):
    monkeypatch.setattr(nw, "__version__", "99.0")
    with (
        pytest.raises(ValueError, match="Install nearwise 99"),
        on_cluster(client.scheduler.address),
    ):
        pass


def test_a_worker_killed_in_the_middle_of_a_fit_changes_nothing(client, tmp_path):
    home = os.getpid()

    class Fatal(nw.NCA):
        """Kills the worker that begins the fifth member."""

        def _learn(self, *arguments):
            if os.getpid() != home:
                for turn in range(20):
                    try:
                        (tmp_path / str(turn)).touch(exist_ok=False)
                    except FileExistsError:
                        continue
                    if turn == 4:
                        os.kill(os.getpid(), 9)
                    break
            return super()._learn(*arguments)

    metric = nw.RandomMetric(Fatal(max_iter=20), n_members=10, max_samples=200, random_state=0)
    with pytest.warns(match="converg"):
        local = metric.fit(X, y).components_
    before = set(client.run(os.getpid).values())
    with joblib.parallel_config(backend="dask", client=client), pytest.warns(match="converg"):
        remote = metric.fit(X, y).components_
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert len(list(tmp_path.iterdir())) > 10
    np.testing.assert_array_equal(remote, local)


@pytest.mark.parametrize("listens", [True, False])
def test_a_silent_or_absent_scheduler_is_one_line(listens, monkeypatch, capfd):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"answered at {address}"), on_cluster(address):
            pass
    assert "Traceback" not in capfd.readouterr().err


def test_a_worker_or_the_dashboard_is_not_taken_for_the_scheduler(client, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.5)
    dashboard = f"127.0.0.1:{client.cluster.scheduler.http_server.port}"
    for address in next(iter(client.nthreads())), dashboard:
        with pytest.raises(ConnectionError, match="No Dask scheduler"), on_cluster(address):
            pass


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "nonsense://127.0.0.1:1", ""])
def test_a_malformed_address(address):
    with pytest.raises(ValueError, match="looks like tcp://"), on_cluster(address):
        pass


def test_a_scheduler_with_no_workers(monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_SECONDS", 0.3)
    with (
        start(0) as empty,
        pytest.raises(ConnectionError, match="no workers"),
        on_cluster(empty.scheduler_address),
    ):
        pass


def test_a_scheduler_that_goes_away_ends_the_wait():
    with start(0) as empty, distributed.Client(empty.scheduler_address, timeout=1) as client:

        def work():
            with joblib.parallel_config("dask", client=client, wait_for_workers_timeout=0):
                run_tasks(abs, [(1,)], None)

        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(work)
            while not empty.scheduler.tasks and not waiting.done():
                time.sleep(0.02)
            empty.close()
            with pytest.raises(ConnectionError, match="went away"):
                waiting.result(60)
