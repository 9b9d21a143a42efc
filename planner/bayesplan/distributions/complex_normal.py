"""The circular complex normal."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints


class ComplexNormal(dist.Distribution):
    """Real and imaginary parts are independent normals with E|z - loc|^2 = scale^2."""

    arg_constraints: ClassVar = {"loc": constraints.complex, "scale": constraints.positive}
    reparametrized_params: ClassVar = ["loc", "scale"]
    support = constraints.complex

    def __init__(
        self, loc: Any = 0.0, scale: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = loc + 0j, scale
        batch_shape = jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(scale))
        super().__init__(batch_shape, validate_args=validate_args)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.loc + self.scale * jax.random.normal(key, self.shape(sample_shape), complex)

    def log_prob(self, value: Any) -> Any:
        gap = value - self.loc
        squared = (jnp.real(gap) / self.scale) ** 2 + (jnp.imag(gap) / self.scale) ** 2
        return -squared - 2 * jnp.log(self.scale) - jnp.log(jnp.pi)

    @property
    def mean(self) -> Any:
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def variance(self) -> Any:
        return jnp.broadcast_to(self.scale**2, self.batch_shape)
