import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import bayesplan as bp

Y = np.arange(9.0).reshape(3, 3) / 4


def test_nested_plates_put_the_outer_axis_first():
    def model():
        with bp.plate("group", 3):
            a = bp.sample("a", dist.Normal())
            with bp.plate("member", 3):
                bp.observe("y", lambda v: dist.Normal(v[:, None], 1.0), a, obs=Y)
        bp.joint_prior("tie", lambda v: -jnp.ptp(v), a)

    graph, a = bp.trace(model), np.array([0.1, -0.5, 2.0])
    expected = stats.norm.logpdf(a).sum() + stats.norm.logpdf(Y, a[:, None]).sum() - 2.5
    assert bp.log_joint(graph, {"a": a}) == pytest.approx(expected)
    assert [plate.name for plate in graph["y"].plates] == ["group", "member"]


def test_a_partly_observed_row_has_the_marginal_of_what_was_seen():
    covariance = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 1.5]])
    seen = np.array([[1, 0, 1], [1, 1, 1], [0, 0, 0]], bool)

    def model():
        mu = bp.sample("mu", dist.Normal(jnp.zeros(3), 1.0))
        law = lambda m: dist.MultivariateNormal(m, covariance)  # noqa: E731
        bp.observe("y", law, mu, obs=np.where(seen, Y, np.nan), mask=seen)

    graph, mu = bp.trace(model), np.array([0.2, 0.1, -0.4])
    expected = stats.norm.logpdf(mu).sum() + sum(
        stats.multivariate_normal.logpdf(y[s], mu[s], covariance[np.ix_(s, s)])
        for y, s in zip(Y[:2], seen)
    )
    assert bp.log_joint(graph, {"mu": mu}) == pytest.approx(expected)
    assert bp.compile(graph).sampled == ()


def normal(name="a", **options):
    return bp.sample(name, dist.Normal(), **options)


def from_another_trace():
    handles = []
    bp.trace(lambda: handles.append(normal()))
    bp.det("b", jnp.exp, handles[0])


def misaligned_plates():
    outer, inner = bp.plate("outer", 3), bp.plate("inner", 3)
    bp.sample("b", dist.Normal, normal(plate=outer), plate=(outer, inner))


def closed_over():
    a = normal()
    bp.sample("b", lambda: dist.Normal(a, 1.0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: (normal(), normal()), "'a'.*used twice"),
        (lambda: 2 * normal(), "'a'.*bp.det"),
        (lambda: np.ones(2) * normal(), "'a'.*bp.det"),
        (lambda: bp.sample("b", dist.Normal(normal(), 1.0)), "parent"),
        (closed_over, "parent"),
        (from_another_trace, "'b'.*another trace"),
        (lambda: bp.det("b", lambda v: v if v > 0 else -v, normal()), "'b'.*jnp.where"),
        (lambda: bp.det("b", np.exp, normal()), "'b'.*jax.numpy"),
        (lambda: bp.det("b", jnp.add, normal(), 1.0), "'b'.*bp.const"),
        (lambda: bp.det("b", jnp.exp, normal(), linear_in=["c"]), "'b'.*not its parents"),
        (lambda: bp.sample("b", lambda v: v, normal()), "'b'.*must return a NumPyro distribution"),
        (lambda: bp.sample("b", lambda: dist.Normal(), normal()), "'b'.*TypeError"),
        (misaligned_plates, r"'b'.*a\[:, None\]"),
        (lambda: bp.observe("y", dist.Normal(), obs=[1, 2], mask=[True]), "'y'.*mask has shape"),
        (lambda: bp.observe("y", dist.Normal(), obs=["a", "b"]), "'y'.*not numbers"),
        (lambda: bp.plate("p", 2.5), "'p'.*whole number"),
    ],
)
def test_a_malformed_model_is_told_what_to_write(model, message):
    with pytest.raises(bp.ModelError, match=message):
        bp.trace(model)


def test_declaring_outside_a_trace_is_an_error():
    with pytest.raises(bp.ModelError, match=r"bp\.trace"):
        normal()
