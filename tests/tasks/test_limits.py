import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats

import bayesplan as bp
from bayesplan.graph import recording
from tests.oracles import answered, assert_moments, assert_quadrature, fitted
from tests.tasks.routes import assert_same, hierarchy, planned

HEADER = "import resource, numpy as np, numpyro.distributions as dist, bayesplan as bp\n"


def program(code):
    return [sys.executable, "-c", HEADER + textwrap.dedent(code)]


def test_past_a_limit_it_refuses_before_allocating():
    code = """
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
        from numpyro import sample
        def field(size):
            x, b = sample("x", dist.Normal().expand([size])), sample("b", dist.Normal())
            sample("y", dist.Normal(x[0] + b), obs=1.0)
        def network():
            z = sample("z", dist.Bernoulli(0.5).expand([200_000]))
            sample("y", dist.Normal(z.sum()), obs=1.0)
        huge = bp.from_numpyro(field, 10**10)
        for graph, task in [
            (huge, bp.PosteriorTask()), (huge, bp.PosteriorTask(keep="b")),
            (huge, bp.EvidenceTask()), (huge, bp.SimulationTask()),
            (bp.from_numpyro(network), bp.PosteriorTask(draws=10)),
        ]:
            print(bp.compile(graph, task).run())
        print(bp.compress(huge, "x"))
    """
    ran = subprocess.run(program(code), capture_output=True, text=True, timeout=300)
    expected = [
        "too_many_draws",
        "too_large",
        "too_large",
        "too_many_draws",
        "too_many_states",
        "too_large",
    ]
    assert [line.split()[1][1:-2] for line in ran.stdout.splitlines()] == expected, ran.stderr
    assert "320,000 GB" in ran.stdout
    assert "keep=" in ran.stdout


def test_too_many_nodes_is_an_error_with_the_way_out(monkeypatch):
    with pytest.raises(bp.ModelError, match=r"more than 5,000 nodes.*plate"):
        bp.trace(lambda: [bp.sample(f"x{k}", dist.Normal()) for k in range(10**7)])
    monkeypatch.setattr(recording, "MAX_NODES", 50)
    with pytest.raises(bp.ModelError, match="'x50'"):
        bp.from_numpyro(lambda: [sample(f"x{k}", dist.Normal()) for k in range(10**7)])


@pytest.mark.parametrize("route", ["three routes and the independence sampler", "a Gibbs step"])
def test_keeping_some_variables_leaves_their_draws_as_they_were(route):
    whole = planned(route).run()
    for name in whole.graph.latents[:2]:
        kept = planned(route, keep=name).run()
        assert list(kept.draws) == [name]
        np.testing.assert_array_equal(kept.draws[name], whole.draws[name])
    assert answered(bp.PredictiveTask(posterior=kept), kept.graph).premise == "wrong_posterior"
    assert not bp.check(kept)["loo"].applied


def test_a_density_that_turns_nan_counts_as_zero_there_and_says_so():
    def model():
        numpyro.factor("root", -jnp.sqrt(sample("x", dist.Normal(1.0, 1.0))))

    result, grid = fitted(model), np.linspace(0, 7, 7001)
    assert_quadrature(result.draws["x"], grid, stats.norm.logpdf(grid, 1) - np.sqrt(grid))
    assert "'root' is NaN" in result.warnings[0]


def test_ctrl_c_stops_a_long_run_and_keeps_its_draws():
    code = """
        from bayesplan_backends.samplers.log import Log
        from tests.tasks.routes import counts
        add = Log.add
        def announcing(self, chains, records, count):
            add(self, chains, records, count)
            if self.done.max() > 2000 and not hasattr(self, "said"):
                self.said = print("sampling", flush=True)
        Log.add = announcing
        try:
            task = bp.PosteriorTask(draws=10**7, sampler="random_walk")
            bp.compile(bp.from_numpyro(counts), task).run()
        except KeyboardInterrupt as interrupted:
            result = interrupted.result
            print(result.record.stopped, np.isfinite(result.draws["x"]).all())
    """
    with subprocess.Popen(program(code), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "sampling\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].endswith("interrupted True\n")
        finally:
            process.kill()


def test_threads_may_trace_and_fit_at_once():
    def native(y):
        x = bp.sample("x", dist.Normal())
        with bp.plate("row", 2):
            bp.observe("y", lambda m: dist.Normal(m, 1.0), x, obs=[y, y])

    def job(k):
        graph = (
            bp.trace(native, float(k))
            if k % 2
            else bp.from_numpyro(hierarchy, np.arange(4.0) * (k + 1))
        )
        return bp.compile(graph).run()

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(job, range(12)))
    for k, result in enumerate(results):
        assert_same(result, job(k))
    assert_moments(results[3].draws["x"], 2.0, 3**-0.5)
