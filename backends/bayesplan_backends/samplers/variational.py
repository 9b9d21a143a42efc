"""Gaussian fits by NumPyro's stochastic variational inference (ADVI)."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

from ..compiling import compiled
from .modes import Mode
from .target import Target

_STEPS, _PARTICLES = 3000, 8


def variational(target: Target, start: Mode, rng: np.random.Generator, *, full_rank: bool) -> Mode:
    """Optimised in the units of `start`, so that one learning rate serves every model."""
    size = target.dimension
    widths = start.root if start.root.ndim == 1 else np.linalg.norm(start.root, axis=1)
    units = start.root if full_rank and start.root.ndim == 2 else widths
    frame = Mode(start.point, 0.0, units)

    def model() -> None:
        u = numpyro.sample("u", dist.Normal().expand([size]).to_event(1).mask(False))
        numpyro.factor("density", target.log_density(frame.coloured(u)[None])[0])

    def optimised(seed: jax.Array) -> tuple[jax.Array, jax.Array]:
        family = autoguide.AutoMultivariateNormal if full_rank else autoguide.AutoDiagonalNormal
        guide = family(
            model, init_loc_fn=init_to_value(values={"u": jnp.zeros(size)}), init_scale=0.3
        )
        optimiser = numpyro.optim.Adam(lambda step: 0.05 * 0.01 ** (step / _STEPS))
        svi = SVI(model, guide, optimiser, Trace_ELBO(_PARTICLES))
        state = svi.init(jax.random.key(seed))
        state, _ = jax.lax.scan(lambda each, _: svi.stable_update(each), state, length=_STEPS)
        params = svi.get_params(state)
        return params["auto_loc"], params["auto_scale_tril" if full_rank else "auto_scale"]

    seed = rng.integers(2**32, dtype=np.uint32)
    mean, root = map(np.asarray, compiled(optimised, seed)(seed))
    root = units @ root if units.ndim == 2 else (widths * root.T).T
    point = frame.coloured(mean)
    return Mode(point, float(target.log_density(point[None])[0]), root, settled=True)
