"""The manual's recipe, in a PostgreSQL server of the test's own that opens no network port."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_learner import table
from sklearn.decomposition import PCA

import nearwise as nw
from nearwise._io import export

MANUAL = Path(__file__).parents[3] / "docs" / "embeddings.md"


@pytest.fixture(scope="module")
def psql():
    if not all(map(shutil.which, ("initdb", "pg_ctl", "psql"))):
        pytest.skip("PostgreSQL is not on PATH (conda-forge has postgresql and pgvector)")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    ours = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    # Not pytest's folder: that user could not enter it, and a socket's path must be short.
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(*words, **settings):
            settings = {"cwd": home, "env": ours, "capture_output": True, "text": True} | settings
            done = subprocess.run(words, timeout=120, **settings)
            assert done.returncode == 0, done.stderr
            return done.stdout.splitlines()

        def ask(script, *options, cwd=home):
            connection = ["-h", home, "-U", "postgres", "-v", "ON_ERROR_STOP=1"]
            return run("psql", "-XAtq", *connection, *options, input=script, cwd=cwd)

        run("initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-locale", "-N", user=user)
        options = f"-F -k {home} -c listen_addresses=''"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start", user=user)
        try:
            if not ask("SELECT name FROM pg_available_extensions WHERE name = 'vector'"):
                pytest.skip("This PostgreSQL has no pgvector")
            yield ask
        finally:
            run("pg_ctl", "-D", "data", "-m", "fast", "stop", user=user)


def test_the_manuals_recipe_finds_our_neighbours(psql, tmp_path):
    X, y = table(310, 24)
    metric = nw.AutoMetric(linear=True, task="search", n_components=16)
    model = nw.MetricNeighbors(metric, random_state=0).fit(X[10:], y[10:])
    nw.export(model, tmp_path / "metric.sql")
    set_up, search = re.findall(r"```sql\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    rows = [f"({position}, '{row.tolist()}')" for position, row in enumerate(X[10:])]
    psql("CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE items (id int, embedding vector(24))")
    psql(f"INSERT INTO items VALUES {','.join(rows[:150])}, (-1, NULL)")
    psql(set_up, cwd=tmp_path)
    psql(f"INSERT INTO items VALUES {','.join(rows[150:])}")
    truth = model.kneighbors(X[:10])[1]

    def found(setting):
        script = "".join(f"\\set query '{row.tolist()}'\n{search}" for row in X[:10])
        return np.array(psql(f"SET {setting} = off;\n{script}"), int).reshape(truth.shape)

    np.testing.assert_array_equal(found("enable_indexscan"), truth)
    plan = psql(f"SET enable_seqscan = off; EXPLAIN {search}", "-v", f"query={X[0].tolist()}")
    assert "Index Scan" in "".join(plan)
    assert (found("enable_seqscan")[:, :, None] == truth[:, None]).any(axis=2).mean() >= 0.9


def test_names_stay_text_and_an_offset_is_kept(psql, tmp_path):
    names = ["patient's age", "a\\'; SELECT 1/0; --", ":query $$\n\\q", "größe"]
    frame = pd.DataFrame(table()[0] + 5, columns=names)
    model = nw.MetricNeighbors(PCA(3)).fit(frame)
    nw.export(model, tmp_path / "Ward's (v2).sql")
    psql((tmp_path / "Ward's (v2).sql").read_text())
    (encoding,) = psql("SELECT obj_description('nearwise_ward_s_v2_'::regproc)")
    assert [entry["column"] for entry in json.loads(encoding)["inputs"]] == names
    (point,) = psql(f"SELECT nearwise_ward_s_v2_('{frame.iloc[0].tolist()}')")
    np.testing.assert_allclose(json.loads(point), model.transform(frame)[0], atol=1e-5)


def test_a_map_too_wide_for_pgvector_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MAX_PGVECTOR_WIDTH", 3)
    with pytest.raises(ValueError, match="nearwise transform"):
        nw.export(nw.Covariance().fit(table()[0]), tmp_path / "metric.sql")
    assert not list(tmp_path.iterdir())
