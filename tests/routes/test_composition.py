import numpy as np
from scipy import stats

import bayesplan as bp
from tests.models.every_route import simulated
from tests.oracles import assert_agree, fitted


def test_one_plan_holds_every_route():
    plan = bp.compile(bp.from_numpyro(simulated(0)[0]))
    assert {block.route: block.variables for block in plan.blocks} == {
        "discrete": ("present",),
        "gaussian": ("mean", "trait"),
        "conjugate": ("rate",),
        "sampled": ("quality", "detection"),
    }


def test_the_composition_passes_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []

    def quantities(v):
        last = {name: v[name][..., -1] for name in ("trait", "rate")}
        spread = (last["trait"] - v["mean"]) / v["quality"]
        joint = last["rate"] / v["quality"], v["present"].sum(-1) * v["detection"]
        return np.stack(
            [v["quality"], v["detection"], v["mean"], *last.values(), spread, *joint], -1
        )

    for seed in range(80):
        model, truth = simulated(seed)
        draws = quantities(fitted(model, seed=seed, chains=1, draws=100).draws)[0]
        below, ties = (draws < quantities(truth)).sum(0), (draws == quantities(truth)).sum(0)
        ranks.append((below + rng.random(len(below)) * (ties + 1)) / 101)
    for column in np.transpose(ranks):
        assert stats.kstest(column, "uniform").pvalue > 1e-3
        assert stats.kstest(np.abs(2 * column - 1), "uniform").pvalue > 1e-3


def test_every_route_also_serves_as_a_gibbs_step():
    first, second = (fitted(simulated(1)[0], strategy=each) for each in ("auto", "gibbs"))
    assert second.record.backend == "HMCGibbs"
    for name in ("quality", "detection", "rate", "trait"):
        assert_agree(first.draws[name], second.draws[name])
    assert_agree(*(each.draws["present"].sum(-1) for each in (first, second)))
