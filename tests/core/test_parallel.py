import pytest
from threadpoolctl import threadpool_info

from itrshift import InputError
from itrshift.core.parallel import thread_count, thread_map, threads, worker_map


@pytest.mark.parametrize("mapper", [thread_map, worker_map])
def test_tasks_keep_their_order_and_do_not_spawn_more_threads(mapper):
    with threads(3):
        assert mapper(lambda item: (item, thread_count()), range(6)) == [(i, 1) for i in range(6)]


def test_a_workers_share_of_the_machine_is_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threads(-1):
        assert thread_count() == 1


def test_blas_runs_on_one_thread_inside():
    with threads(2):
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}


def test_zero_threads_are_refused():
    with pytest.raises(InputError, match="n_jobs"), threads(0):
        pass
