"""Inputs that trip up other libraries, and are not tested beside the route that they concern."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import bayesplan as bp
from tests.oracles import answered, assert_moments, fitted


def test_groups_with_no_rows_two_rows_and_two_thousand_share_one_model():
    group = np.repeat([1, 2, 3], [1, 2, 2000])
    y = np.random.default_rng(0).normal(group)

    def model():
        sample("y", dist.Normal(sample("a", dist.Normal().expand([4]))[group], 1.0), obs=y)

    precision = 1 + np.bincount(group)
    assert_moments(fitted(model).draws["a"], np.bincount(group, y) / precision, precision**-0.5)


def test_a_single_row_is_enough():
    def model(x, y):
        sample("y", dist.Normal(sample("b", dist.Normal()) * x, 1.0), obs=y)

    assert_moments(fitted(model, np.array([2.0]), [5.0]).draws["b"], 2.0, 5**-0.5)


def test_columns_in_metres_and_nanometres_give_the_same_fit():
    rng = np.random.default_rng(1)
    x, units = rng.normal(size=(30, 2)), np.array([1.0, 1e9])
    y = rng.normal(x.sum(axis=1))

    def model():
        beta = sample("beta", dist.ImproperUniform(dist.constraints.real, (), (2,)))
        sample("y", dist.Normal((x * units) @ beta, 1.0), obs=y)

    found = answered(bp.PointEstimateTask(), model)
    np.testing.assert_allclose(found.values["beta"] * units, np.linalg.lstsq(x, y)[0])
    errors = np.diag(np.linalg.inv(x.T @ x)) ** 0.5
    np.testing.assert_allclose(found.standard_errors["beta"] * units, errors)


@pytest.mark.parametrize(
    ("law", "message"), [(lambda v: dist.Normal(0, v), "`scale`"), (dist.Bernoulli, "`probs`")]
)
def test_a_bad_parameter_is_named_also_after_a_det(law, message):
    def model():
        bp.sample("x", dist.Normal())
        value = bp.det("value", lambda c: 1 - c, bp.const("c", [0.5, 2.0]))
        bp.observe("y", law, value, obs=[0, 1])

    with pytest.raises(bp.ModelError, match=f"'y'.*{message}.*row 1"):
        bp.trace(model)
