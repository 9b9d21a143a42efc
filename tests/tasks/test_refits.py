import gc
import pickle
from contextlib import contextmanager

import cloudpickle
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import bayesplan as bp
from bayesplan_backends import ledger
from bayesplan_backends.samplers import log, running
from tests.models.eight_schools import EFFECT, ERROR
from tests.models.eight_schools import model as schools
from tests.oracles import assert_agree, fitted
from tests.tasks.routes import COUNTS, Y, assert_same, planned

NUTS = "NUTS on latent Gaussian coordinates"


@contextmanager
def compilations():
    events = []

    def listener(event, seconds, **details):
        events.extend([event] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize(("route", "y"), [(NUTS, COUNTS[::-1] + 1), ("a Gibbs step", 1.7 * Y + 1)])
def test_a_refit_compiles_nothing(route, y):
    plan = planned(route)
    first = plan.run()
    with compilations() as events:
        second = plan.run(data={"y": y})
    assert not events
    assert second.draws["x"].mean() > first.draws["x"].mean() + 0.1


def regression(group, seen, y):
    effect = sample("effect", dist.Normal(0.0, sample("tau", dist.HalfNormal())).expand([3]))
    sample("obs", dist.Normal(effect[group], 1.0).mask(seen), obs=y)


def test_a_refit_rechecks_indices_and_masks_and_equals_a_fresh_fit():
    plan = bp.compile(bp.from_numpyro(regression, np.array([0, 0, 1, 2]), np.ones(4, bool), Y))
    data = {"group": [2, 1, 1, 1], "seen": np.arange(4) != 1, "y": [1.0, np.nan, 3.0, 2.0]}
    assert_same(plan.run(data=data), fitted(regression, *data.values()))
    assert_same(plan.run(data={"obs": -Y}), plan.run(data={"y": -Y}))
    outcomes = plan.run_many([{"group": [1, 2, 3, 3]}, {"y": data["y"]}, {}])
    assert "subtract 1" in str(outcomes[0])
    assert "NaN" in str(outcomes[1])
    assert_same(outcomes[2], plan.run())


def test_refits_hold_memory_flat():
    plan, sizes = bp.compile(bp.from_numpyro(schools, ERROR, EFFECT)), []
    for _ in range(2):
        plan.run_many({"effect": EFFECT + k} for k in range(6))
        gc.collect()
        sizes.append(len(gc.get_objects()))
    assert sizes[1] - sizes[0] < 1000  # one graph alone is several thousand


@contextmanager
def interrupted_after(transitions, monkeypatch):
    """Ctrl-C, once a chain that is past its warm-up has made this many."""
    add = log.Log.add

    def counting(self, chains, records, count):
        if "slope" not in records and self.done[chains[0]] > transitions:
            raise KeyboardInterrupt
        add(self, chains, records, count)

    with monkeypatch.context() as patch, pytest.raises(bp.Interrupted) as caught:
        patch.setattr(log.Log, "add", counting)
        yield caught


def test_an_interrupted_run_keeps_its_draws_and_resumes_to_the_same_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "SAVE_SECONDS", 0.0)
    plan = planned(NUTS)
    whole = plan.run()
    with interrupted_after(100, monkeypatch) as caught:
        plan.run(checkpoint=tmp_path)
    partial = caught.value.result
    assert partial.record.stopped == "interrupted"
    count = partial.draws["x"].shape[1]
    assert 80 < count < 1000
    assert any(np.allclose(partial.draws["x"][0], chain[:count]) for chain in whole.draws["x"])

    added, add = [], log.Log.add
    monkeypatch.setattr(log.Log, "add", lambda *args: (added.append(args[3]), add(*args)))
    assert_same(plan.run(checkpoint=tmp_path), whole)
    assert sum(added) <= 4 * 1012 - count
    assert not np.array_equal(
        plan.run(data={"y": COUNTS + 1}, checkpoint=tmp_path).draws["x"], whole.draws["x"]
    )


def test_a_checkpoint_of_the_independence_sampler_is_read_back(tmp_path):
    plan = planned("three routes and the independence sampler")
    first = plan.run(checkpoint=tmp_path)
    written = {each: each.stat().st_mtime_ns for each in tmp_path.iterdir()}
    assert_same(plan.run(checkpoint=tmp_path), first)
    assert len(written) == 4
    assert written == {each: each.stat().st_mtime_ns for each in tmp_path.iterdir()}
    next(iter(written)).write_bytes(b"damaged")
    assert_same(plan.run(checkpoint=tmp_path), first)


def test_chains_in_batches_as_on_a_gpu_sample_the_same_posterior(monkeypatch):
    plan = planned(NUTS, chains=5)
    threaded = plan.run()
    monkeypatch.setattr(running, "lane_width", lambda: 4)
    batched = plan.run(seed=1).draws["x"]
    assert len(np.unique(batched[:, -1, 0])) == 5
    assert_agree(batched, threaded.draws["x"])


def test_arguments_are_copied_and_a_changed_variable_is_noticed():
    def model(x, y):
        sample("obs", dist.Normal(sample("b", dist.Normal(0.0, width)) * x, 1.0), obs=y)

    width, x = 1.0, np.ones(4)
    plan = bp.compile(bp.from_numpyro(model, x, Y))
    result = plan.run()
    x *= 10
    assert_same(plan.run(data={"y": Y}), result)
    width = 9.0
    with pytest.raises(bp.ModelError, match="no longer gives"):
        plan.run(data={"y": Y})
    copied = pickle.loads(cloudpickle.dumps(result))
    assert_same(copied, result)
    assert copied.graph is None


def test_data_by_node_name_never_keep_a_stale_mask():
    def model(response):
        x = bp.sample("x", dist.Normal())
        bp.observe("y", lambda m: dist.Normal(m, 1.0), x, obs=response, mask=~np.isnan(response))

    outcomes = bp.compile(bp.trace(model, np.array([1.0, np.nan]))).run_many(
        [{"y": [1, 5]}, {"z": 1}]
    )
    assert "mask, which would stay" in str(outcomes[0])
    assert "no argument or data called 'z'" in str(outcomes[1])


def test_an_interrupted_batch_of_fits_keeps_the_finished_ones():
    def datasets():
        yield {"y": Y}
        raise KeyboardInterrupt

    with pytest.raises(bp.Interrupted) as caught:
        planned("exact draws").run_many(datasets())
    assert_same(*caught.value.result, planned("exact draws").run())
