import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from itrshift.core.errors import InputError
from itrshift.simulation import load_replicates, run_replicates


def make_task():
    """A local function, which workers can unpickle without importing this file."""

    def task(replicate, seed):
        x = np.random.default_rng(seed).standard_normal((40, 40))
        return [{"part": "a", "value": (x @ x).sum()}, {"part": "b", "value": np.float32(x.min())}]

    return task


def run(task=None, replicates=6, **options):
    return run_replicates(task or make_task(), replicates, **{"n_jobs": 1, **options})


def assert_identical(one, other):
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_each_replicate_and_each_run_has_its_own_numbers():
    both = pd.concat([run(), run(seed=1)])
    assert list(both.replicate[:4]) == [0, 0, 1, 1]
    assert both.value.is_unique


def test_worker_processes_give_the_same_numbers():
    assert_identical(run(n_jobs=2), run())


def test_a_run_is_extended_without_repeating_a_replicate(tmp_path):
    calls, task = [], make_task()

    def counted(replicate, seed):
        calls.append(replicate)
        return task(replicate, seed)

    kept = {"store": tmp_path / "new" / "run.sqlite", "settings": {"shift": (1, np.nan)}}
    run(counted, 4, **kept)
    assert_identical(run(counted, 6, **kept), run())
    assert_identical(run(counted, 2, **kept), run(replicates=2))
    assert calls == list(range(6))


def test_numbers_come_back_to_the_last_bit():
    values = [0.1 + 0.2, 5e-324, np.nan, -np.inf]
    found = run(lambda replicate, seed: {"value": values[replicate]}, 4)
    np.testing.assert_array_equal(found.value, values)


def test_a_failure_names_its_replicate_and_keeps_the_earlier_ones(tmp_path):
    with pytest.raises(ZeroDivisionError, match="replicate 3"):
        run(lambda r, seed: {"value": 1 / (3 - r)}, store=tmp_path / "run", settings={})
    assert list(load_replicates(tmp_path / "run").replicate) == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"n": 200}}, "n was 100 and is now 200"),
        ({"settings": {}}, "n was 100"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"settings": None}, "needs settings"),
    ],
)
def test_other_settings_are_refused(tmp_path, change, message):
    kept = {"store": tmp_path / "run", "settings": {"n": 100}}
    before = run(**kept)
    with pytest.raises(InputError, match=message):
        run(replicates=9, **{**kept, **change})
    assert_identical(load_replicates(tmp_path / "run"), before)


def test_other_files_and_newer_formats_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("age,sex\n" * 50)
    run(store=tmp_path / "newer", settings={})
    for name, change in ("newer", "PRAGMA user_version = 99"), ("foreign", "CREATE TABLE t (x)"):
        database = sqlite3.connect(tmp_path / name)
        database.execute(change)
        database.close()
    for name, message in ("notes", "Cannot use"), ("newer", "format 99"), ("foreign", "not hold"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            run(store=tmp_path / name, settings={})
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("options", [{"replicates": 0}, {"replicates": 2.5}, {"seed": -1}])
def test_counts_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError, match="whole number"):
        run(**options)


STALLS_AT_FOUR = """
import pathlib, runpy, sys, time
from itrshift.simulation import run_replicates
task = runpy.run_path(sys.argv[1])["make_task"]()
def stalling(replicate, seed):
    if replicate == 4:
        pathlib.Path("stalled").touch()
        time.sleep(600)
    return task(replicate, seed)
run_replicates(stalling, 8, store="run", settings={}, n_jobs=1)
"""


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(tmp_path):
    process = subprocess.Popen([sys.executable, "-c", STALLS_AT_FOUR, __file__], cwd=tmp_path)
    try:
        while not (tmp_path / "stalled").exists():
            assert process.poll() is None
            time.sleep(0.05)
    finally:
        process.kill()
        process.wait()
    calls, task = [], make_task()
    resumed = run(
        lambda r, seed: calls.append(r) or task(r, seed), 8, store=tmp_path / "run", settings={}
    )
    assert calls == [4, 5, 6, 7]
    assert_identical(resumed, run(replicates=8))


def test_a_dask_cluster_gives_the_same_numbers_though_it_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    task, log = make_task(), tmp_path / "calls"

    def dies_once(replicate, seed):
        with log.open("a") as lines:
            lines.write(f"{replicate} {os.getpid()}\n")
        if replicate == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return task(replicate, seed)

    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    ) as cluster:
        kept = {"store": tmp_path / "run", "settings": {}}
        found = run(dies_once, 12, scheduler=cluster.scheduler_address, **kept)
    calls = [line.split() for line in log.read_text().splitlines()]
    assert Counter(replicate for replicate, _ in calls)["5"] >= 2
    assert len({pid for _, pid in calls} - {str(os.getpid())}) >= 2
    assert_identical(found, run(replicates=12))
    assert_identical(run(replicates=14, **kept), run(replicates=14))


def test_a_script_may_use_scipys_functions_in_its_task(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing\n"
        "from scipy.special import expit\n"
        "from itrshift.simulation import run_replicates\n"
        "print(*run_replicates(lambda number, _: {'p': expit(0)}, 2, n_jobs=2).p)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == "0.5 0.5\n", done.stderr
