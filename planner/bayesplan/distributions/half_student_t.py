"""The absolute value of a Student-t."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from .logarithms import LOG_HALF, Tails, chosen
from .sampling import open_uniform
from .special import half_student_tails, student_log_peak
from .supports import parameter, real
from .univariate import Univariate, ranked


class HalfStudentT(Univariate):
    """|scale T|, where T has `df` degrees of freedom."""

    arg_constraints: ClassVar = {"df": constraints.positive, "scale": constraints.positive}
    reparametrized_params: ClassVar = ["df", "scale"]
    support = constraints.nonnegative

    def __init__(self, df: Any, scale: Any = 1.0, *, validate_args: bool | None = None) -> None:
        df, scale = parameter(df), parameter(scale)
        shape = jnp.broadcast_shapes(jnp.shape(df), jnp.shape(scale))
        self.df, self.scale = ranked(df, len(shape)), ranked(scale, len(shape))
        super().__init__(shape, validate_args=validate_args)

    def log_prob(self, value: Any) -> Any:
        value, df = real(value), real(self.df)
        inside = (value >= 0) & (value < jnp.inf)
        z = jnp.where(inside, value, 0.0) / self.scale
        peak = student_log_peak(df) - LOG_HALF - jnp.log(self.scale)
        return jnp.where(inside, peak - (df + 1) / 2 * jnp.log1p(z**2 / df), -jnp.inf)

    def log_tails(self, x: Any, strict: bool) -> Tails:
        z = jnp.where((x <= 0) | (x == jnp.inf), 1.0, x) / self.scale
        tails = chosen(x == jnp.inf, (0.0, -jnp.inf), half_student_tails(real(self.df), z))
        return chosen(x <= 0, (-jnp.inf, 0.0), tails)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        # One coordinate of a bivariate t, whose radius has a closed quantile function.
        u, v = open_uniform(key, (2, *self.shape(sample_shape)))
        radius = jnp.sqrt(self.df * jnp.expm1(-2 / self.df * jnp.log(u)))
        return self.scale * radius * jnp.sin(np.pi / 2 * v)

    @property
    def tail_powers(self) -> tuple[Any, Any]:
        return np.inf, self.df

    @property
    def mean(self) -> Any:
        df = jnp.where(self.df > 1, self.df, 2.0)
        value = 2 * self.scale * jnp.exp(student_log_peak(df)) * df / (df - 1)
        return jnp.where(self.df > 1, value, jnp.inf)

    @property
    def variance(self) -> Any:
        df = jnp.where(self.df > 2, self.df, 3.0)
        return jnp.where(self.df > 2, self.scale**2 * df / (df - 2) - self.mean**2, jnp.inf)
