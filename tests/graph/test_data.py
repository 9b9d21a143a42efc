import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
from numpyro import sample

import bayesplan as bp
from tests.oracles import assert_moments, fitted

X, GROUP, Y = [1, 0, 3, 2, 5], [0, 1, 2, 1, 0], [0.5, -1.25, 2.0, 0.75, 3.5]
POINT = {"a": [0.1, -0.2, 0.3], "b": 0.7}


def regression(x, group, y, mask=True):
    a, b = sample("a", dist.Normal().expand([3])), sample("b", dist.Normal())
    sample("y", dist.Normal(a[group] + b * x, 1.0).mask(mask), obs=y)


def graph_of(x=X, group=GROUP, y=Y, **more):
    return bp.from_numpyro(regression, np.asarray(x), np.asarray(group), np.asarray(y), **more)


@pytest.mark.parametrize(
    "columns",
    [
        (X, GROUP, Y),
        (pd.Series(X, index=[9, 8, 7, 6, 5]), pd.Series(GROUP), pd.Series(Y, dtype="float32")),
        (pd.Series(X, dtype="Int64"), pd.Categorical(list("abcba")), pd.Series(Y, dtype="Float64")),
        (pl.Series(X), pl.Series(list("abcba"), dtype=pl.Categorical), pl.Series(Y)),
        (np.uint8(X), np.int8(GROUP), np.float32(Y)),
        (jnp.float32(np.array(X)), jnp.asarray(GROUP), jnp.asarray(Y)),
    ],
)
def test_data_as_users_hold_it_gives_the_same_density(columns):
    assert bp.log_joint(bp.from_numpyro(regression, *columns), POINT) == bp.log_joint(
        graph_of(), POINT
    )


def test_a_table_stays_a_table_for_a_model_that_wants_one():
    def model(table):
        regression(table.x.to_numpy(), table.group.to_numpy(), table.y)

    graph = bp.from_numpyro(model, pd.DataFrame({"x": X, "group": GROUP, "y": Y}))
    assert bp.log_joint(graph, POINT) == bp.log_joint(graph_of(), POINT)


def test_labels_reach_the_summary():
    def model(design, group):
        a, b = sample("a", dist.Normal().expand([3])), sample("b", dist.Normal().expand([2]))
        sample("y", dist.Normal(a[group] + design @ b, 1.0), obs=Y)

    result = fitted(model, pd.DataFrame({"age": X, "dose": Y}), pd.Categorical(list("xyzyx")))
    assert list(result.summary()) == ["a[x]", "a[y]", "a[z]", "b[age]", "b[dose]"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.array(Y)[:, None]}, r"'y'.*shape \(5, 1\).*shape \(5,\)"),
        ({"y": [0, np.nan, 1, np.inf, 2]}, "'y'.*NaN or infinite at rows 1, 3.*mask"),
        ({"x": [0, 1, np.nan, 3, 4]}, "'y'.*`x` is NaN.*row 2.*mask"),
        ({"group": [1, 2, 3, 2, 1]}, "'y'.*`group` holds 3 at row 2.*subtract 1"),
        ({"group": [0, 1, -4, 2, 1]}, "'y'.*`group`.*row 2.*length 3"),
        ({"group": [0.0, 1, 2, 1, 0]}, "integer"),
    ],
)
def test_bad_data_is_named_before_anything_compiles(changes, message):
    compilations = []

    def listener(event, seconds, **details):
        compilations.extend([event] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        with pytest.raises(bp.ModelError, match=message):
            graph_of(**changes)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert not compilations


@pytest.mark.parametrize(
    ("law", "data", "message"),
    [
        (lambda a: dist.Poisson(jnp.exp(a)), [1, 2.5], r"row 1 \(2.5\).*whole number"),
        (lambda a: dist.Poisson(jnp.exp(a)), [-1, 2], "row 0"),
        (lambda a: dist.Binomial(np.array([3, 3]), logits=a), [1, 4], "outside the support"),
        (lambda a: dist.Categorical(logits=a * jnp.ones(2)), [1, 2], "row 1"),
        (lambda a: dist.LogNormal(a), [1.0, 0.0], "above 0"),
        (lambda a: dist.Normal(a, jnp.array([1.0, 2.0]) - 2), [0, 0], "`scale`.*rows 0, 1"),
        (lambda a: dist.Bernoulli(1.5), [0, 1], "`probs`.*from 0 to 1"),
        (lambda a: dist.MultivariateNormal(a, np.ones((2, 2)) - np.eye(2)), [0, 1], "covariance"),
        (lambda a: dist.Normal(a, -jnp.exp(a)), [0, 1], "not finite at any"),
        (lambda a: dist.Poisson(-jnp.exp(a)), [0, 0], "not finite at any"),
    ],
)
def test_values_outside_their_domain_are_refused_by_name(law, data, message):
    with pytest.raises(bp.ModelError, match=f"'y'.*{message}"):
        bp.compile(bp.from_numpyro(lambda: sample("y", law(sample("a", dist.Normal())), obs=data)))


def test_a_missing_category_is_an_error_and_minus_one_a_note():
    with pytest.raises(bp.ModelError, match=r"'group'.*missing values at row 1"):
        bp.from_numpyro(regression, X, pd.Categorical(["a", None, "c", "b", "a"]), Y)
    assert "-1 at row 2" in " ".join(str(bp.compile(graph_of(group=[0, 1, -1, 1, 0]))).split())


def test_holes_under_a_mask_are_as_if_dropped_gradients_included():
    seen = np.array([True, False, True, True, False])
    masked = graph_of(np.where(seen, X, np.nan), GROUP, np.where(seen, Y, np.nan), mask=seen)
    dropped = graph_of(*(np.array(each)[seen] for each in (X, GROUP, Y)))
    point = jax.tree.map(jnp.asarray, {"a": np.array(POINT["a"]), "b": 0.7})
    first, second = (jax.value_and_grad(bp.log_joint, 1)(each, point) for each in (masked, dropped))
    np.testing.assert_allclose(
        np.hstack(jax.tree.leaves(first)), np.hstack(jax.tree.leaves(second))
    )
    np.testing.assert_allclose(*(bp.compile(each).run().draws["b"] for each in (masked, dropped)))


def test_with_no_data_the_answer_is_the_prior():
    result = bp.compile(graph_of(np.zeros(0), np.zeros(0, int), np.zeros(0))).run()
    assert_moments(result.draws["a"], 0.0, 1.0)


def test_obs_mask_imputes_the_missing_values():
    def model():
        mu = sample("mu", dist.Normal())
        with numpyro.plate("row", 3):
            sample(
                "y", dist.Normal(mu, 1.0), obs=np.array([3.0, 0.0, 0.0]), obs_mask=np.arange(3) != 1
            )

    assert_moments(fitted(model).draws["y"][..., 1], 1.0, np.sqrt(4 / 3))
