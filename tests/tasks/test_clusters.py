import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import bayesplan as bp
from tests.models.eight_schools import EFFECT, ERROR
from tests.models.eight_schools import model as schools
from tests.streams.test_streams import batch, epoch
from tests.tasks.routes import assert_same, exact, planned


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.mark.parametrize("count", [16, pytest.param(200, marks=pytest.mark.long)])
def test_all_work_on_two_dask_workers_equals_the_local_results_though_one_is_killed(client, count):
    plan, executor = bp.compile(bp.from_numpyro(schools, ERROR, EFFECT)), client.get_executor()
    datasets = [{"effect": EFFECT + k / 10} for k in range(count)]
    address, victim = next(iter(client.run(os.getpid).items()))

    def kill_when_busy():
        while not client.processing().get(address):
            time.sleep(0.01)
        os.kill(victim, signal.SIGKILL)

    killer = threading.Thread(target=kill_when_busy, daemon=True)
    killer.start()
    results = plan.run_many(datasets, executor=executor)
    assert not killer.is_alive()
    for result, data in zip(results, datasets, strict=True):
        assert_same(result, plan.run(data=data))
    assert bp.check(results[-1], "loo")["loo"].applied

    assert_same(plan.run(seed=2, executor=executor), plan.run(seed=2))
    graph = bp.from_numpyro(exact)
    remote, local = (bp.calibrate(graph, replicates=10, executor=e) for e in (executor, None))
    np.testing.assert_equal(remote.ranks, local.ranks)
    graph = bp.from_numpyro(epoch, **batch(0))
    terms = [bp.compress(graph, "beta", map(batch, range(5)), executor=e) for e in (executor, None)]
    np.testing.assert_equal(*map(vars, terms))


def test_compiled_chains_run_on_any_executor():
    class Counting(ThreadPoolExecutor):
        jobs = 0

        def submit(self, *args):
            self.jobs += 1
            return super().submit(*args)

    plan = planned("a Gibbs step", chains=2)
    with Counting(2) as executor:
        assert_same(plan.run(executor=executor), plan.run())
    assert executor.jobs == 2
