"""The distribution function, quantiles and moments of a law. JAX can trace all four."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.arrays import namespace

from .inversion import inverse
from .logarithms import tails_of
from .quadrature import rule_for
from .supports import bare, has_atoms, known, name_of, parameter, real, univariate
from .tails import log_tails

_TAIL_POWERS: dict[type, Callable[[Any], tuple[Any, Any]]] = {
    dist.Cauchy: lambda d: (1.0, 1.0),
    dist.HalfCauchy: lambda d: (np.inf, 1.0),
    dist.StudentT: lambda d: (d.df, d.df),
    dist.InverseGamma: lambda d: (np.inf, d.concentration),
    dist.Pareto: lambda d: (np.inf, d.alpha),
}


def _shaped(law: dist.Distribution, result: Any) -> Any:
    return jnp.broadcast_to(result, jnp.broadcast_shapes(jnp.shape(result), law.shape()))


def cdf(law: dist.Distribution, x: Any) -> Any:
    """P(X <= x)."""
    lower = log_tails(univariate(law, "cdf"), x)[0]
    return _shaped(law, jnp.where(jnp.isnan(real(x)), jnp.nan, jnp.exp(lower)))


def quantile(law: dist.Distribution, p: Any) -> Any:
    """The least x with P(X <= x) >= p, as a float. At 0 and 1, the ends of the support.

    A traced `p` outside [0, 1] gives NaN.
    """
    base = univariate(law, "quantile")
    if (given := known(parameter(p))) is not None and (bad := ~((given >= 0) & (given <= 1))).any():
        raise ValueError(
            f"`p` of quantile must be from 0 to 1, but is {given[bad][0]}. Give a probability, not"
            " a percentage."
        )
    p = real(p)
    valid = (p >= 0) & (p <= 1)
    if has_atoms(base):  # so that rounding in cdf(law, x) does not carry its quantile past x
        p = jnp.where(p < 1, p * (1 - 1e-15) - 1e-11 * jnp.minimum(p, 1 - p), p)
    return _shaped(law, jnp.where(valid, inverse(base, tails_of(p)), jnp.nan))


def tail_powers(law: dist.Distribution) -> tuple[Any, Any]:
    """For the left and the right tail, the order from which moments are infinite."""
    law = law.base_dist if isinstance(law, dist.Independent) else law
    if hasattr(law := bare(law), "tail_powers"):
        return law.tail_powers
    return _TAIL_POWERS.get(type(law), lambda _: (np.inf, np.inf))(law)


def _moment(law: dist.Distribution, order: int, name: str) -> Any:
    if not isinstance(law, dist.Distribution):
        raise TypeError(f"{name} needs a distribution, not {type(law).__name__}.")
    base = bare(law)
    if isinstance(base, dist.Independent):
        return _shaped(law, _moment(base.base_dist, order, name))
    powers = [each if known(each) is None else known(each) for each in tail_powers(base)]
    power = namespace(powers).minimum(*powers)
    if (given := known(power)) is not None and (given <= order).any():
        raise ValueError(
            f"the {name} of {name_of(law)} does not exist: its tails are so heavy that only moments"
            f" of order below {given.min():g} do. Use quantile(law, p), or truncate it."
        )
    if isinstance(base, dist.CategoricalProbs | dist.CategoricalLogits):
        value = rule_for(base, None, None, len(base.batch_shape)).moments()[order - 1]
    else:
        try:
            value = getattr(base, name)
        except NotImplementedError:
            raise NotImplementedError(
                f"the {name} of {name_of(law)} is not known. Give the class a `{name}` property."
            ) from None
    return _shaped(law, jnp.where(power > order, value, jnp.nan))


def mean(law: dist.Distribution) -> Any:
    """Raises if there is none; gives NaN where traced parameters decide that."""
    return _moment(law, 1, "mean")


def variance(law: dist.Distribution) -> Any:
    """Of each element. Raises if there is none; gives NaN where traced parameters decide that."""
    return _moment(law, 2, "variance")
