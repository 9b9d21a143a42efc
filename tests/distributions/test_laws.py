"""Every law against SciPy or direct summation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from bayesplan.distributions import cdf, mean, quantile, variance
from bayesplan.distributions.supports import log_density
from tests.distributions.references import LAWS, VECTORS

PROBABILITIES = np.array([1e-6, 1e-4, 0.013, 0.21, 0.45, 0.52, 0.77, 0.98, 1 - 1e-4, 1 - 1e-6])
DRAWS = 4000
ROUGH_BETA = abs(jax.scipy.special.betaln(3.0, 9.0) + np.log(495)) > 1e-10
"""In JAX 0.10, which costs NumPyro's own negative binomial and beta-binomial four digits."""
OPTIONS = {"xla_backend_optimization_level": 0, "xla_cpu_experimental_ynn_fusion_type": ""}
if jax.__version_info__ < (0, 11):
    OPTIONS["xla_cpu_use_fusion_emitters"] = False


def quickly(function, *args):
    """Traced, as in a user's compiled code, but without the time that optimising takes."""
    return jax.tree.map(np.asarray, jax.jit(function).lower(*args).compile(OPTIONS)(*args))


def has_moments(name):
    return name not in ("cauchy", "half-cauchy")


def measured(name):
    make, reference = LAWS[name]
    law, x = make(), reference.ppf(PROBABILITIES)
    outside = np.array([-7.25, 0.125, 50.5])

    def everything(x, p, key):
        return {
            "density": law.log_prob(x.astype(int) if name == "categorical" else x),
            "guarded": log_density(law, jnp.append(x, outside)),
            "cdf": cdf(law, jnp.append(x, outside)),
            "quantile": quantile(law, p),
            "moments": (mean(law), variance(law)) if has_moments(name) else (),
            "draws": law.sample(key, (DRAWS,)),
        }

    return np.append(x, outside), quickly(everything, x, PROBABILITIES, jax.random.key(1))


@pytest.mark.parametrize("name", LAWS)
def test_density_cdf_quantile_moments_and_draws_are_scipys(name):
    (x, found), reference = measured(name), LAWS[name][1]
    is_rough = ROUGH_BETA and name in ("negative binomial", "beta-binomial")
    expected = reference.logpdf(x)
    np.testing.assert_allclose(found["density"], expected[:-3], 0, 2e-6 if is_rough else 1e-10)
    np.testing.assert_allclose(found["guarded"], expected, 0, 1e-10)
    np.testing.assert_allclose(found["cdf"], reference.cdf(x), 1e-7, 1e-15)
    np.testing.assert_allclose(found["quantile"], x[:-3], 1e-7)
    if has_moments(name):
        # SciPy's own variance of the truncated normal cancels to about six digits.
        rtol = 1e-6 if name == "truncated normal" else 1e-8
        np.testing.assert_allclose(found["moments"], reference.stats(), rtol)
    # Spreading each draw over the jump of the cdf at it makes any law's draws uniform.
    draws = found["draws"].astype(float)
    below, above = reference.cdf(draws - 1e-9), reference.cdf(draws)
    uniform = below + np.random.default_rng(0).random(DRAWS) * (above - below)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("name", VECTORS)
def test_laws_of_vectors_have_scipys_density_and_marginals(name):
    make, density, marginals = VECTORS[name]

    def everything(key):
        draws = make().sample(key, (DRAWS,))
        return draws, make().log_prob(draws[:5]), mean(make()), variance(make())

    draws, found, *moments = quickly(everything, jax.random.key(1))
    np.testing.assert_allclose(found, [density(x) for x in draws[:5]], 0, 1e-10)
    np.testing.assert_allclose(np.transpose(moments), [m.stats() for m in marginals], 1e-10, 1e-14)
    for column, marginal in zip(draws.T, marginals):
        below, above = marginal.cdf(column - 1e-9), marginal.cdf(column)
        uniform = below + np.random.default_rng(0).random(DRAWS) * (above - below)
        assert stats.kstest(uniform, "uniform").pvalue > 1e-4
    with pytest.raises(ValueError, match="quantile does not exist"):
        quantile(make(), 0.5)
