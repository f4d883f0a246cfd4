import threading
import time

import pytest
from threadpoolctl import threadpool_info

from itrshift import InputError
from itrshift.core.parallel import thread_count, thread_map, threads, worker_map


@pytest.mark.parametrize("mapper", [thread_map, worker_map])
def test_nested_tasks_keep_their_order_and_never_outnumber_the_threads(mapper):
    running, crowds = set(), []

    def inner(item):
        running.add(item)
        time.sleep(0.002)
        crowds.append(len(running))
        running.remove(item)
        return item

    with threads(3):
        for _ in range(2):
            found = mapper(lambda i: thread_map(inner, range(7 * i, 7 * i + 7)), range(4))
            assert found == [list(range(7 * i, 7 * i + 7)) for i in range(4)]
    assert max(crowds) <= 3


def test_the_last_task_gets_the_threads_that_the_others_have_left():
    both_running = threading.Barrier(2, timeout=30)

    def meet(_):
        return both_running.wait()

    def task(number):
        # Until the other task has ended, an inner map stays on the caller's thread.
        deadline, own = time.monotonic() + 30, threading.get_ident()
        while number and own in thread_map(lambda _: threading.get_ident(), range(2)):
            assert time.monotonic() < deadline
        return sorted(thread_map(meet, range(2))) if number else None

    with threads(2):
        assert thread_map(task, range(2)) == [None, [0, 1]]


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
