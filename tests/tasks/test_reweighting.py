import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import bayesplan as bp
from tests.oracles import answered, assert_moments, fitted


def model(prior, y=(1.0, 2.0)):
    sample("y", dist.Normal(sample("x", prior), 1.0), obs=np.array(y))


@pytest.fixture(scope="module")
def fit():
    return fitted(model, dist.Normal(0.0, 3.0))


def test_reweighting_gives_the_posterior_under_the_other_prior(fit):
    for prior in ({"x": dist.Normal(1.0, 1.0)}, bp.from_numpyro(model, dist.Normal(1.0, 1.0))):
        result = bp.reweight(fit, prior)
        assert_moments(result.draws["x"], 4 / 3, 3**-0.5)
        assert (result.record.accuracy, result.record.pareto_k < 0.7) == ("approximate", True)
        assert answered(bp.PredictiveTask(posterior=result), result.graph)
    assert bp.reweight(fit, {"x": dist.Uniform(1.0, 9.0)}).draws["x"].min() > 1


def test_weights_that_cannot_be_trusted_are_refused(fit):
    assert bp.reweight(fit, {"x": dist.Normal(8.0, 0.5)}).premise == "unreliable_weights"
    refusal = bp.reweight(fitted(model, dist.HalfNormal(3.0)), {"x": dist.Normal(0.0, 3.0)})
    assert "ruled out" in refusal.grounds[0]
    other = bp.from_numpyro(model, dist.Normal(), (5.0, 2.0))
    assert bp.reweight(fit, other).premise == "wrong_posterior"
