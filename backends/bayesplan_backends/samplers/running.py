"""A kernel compiled once, for warm-up and sampling alike, and run on a thread for each chain."""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from ..arrays import Array
from ..compiling import compiled
from ..ledger import Entry, key_of
from ..threads import Workers
from .kernels import Kernel
from .log import Length, Log
from .metric import Metric
from .target import Chains

_TURN_SECONDS = 0.3
"""How long a chain runs before it reports progress and looks for an interruption."""


class Setting(NamedTuple):
    """What may change between runs of one compiled program."""

    metric: Metric
    step_size: Array
    acceptance: Array
    """The rate that the step size adapts to; zero keeps it fixed."""


def _key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _plain(tree: Any) -> Any:
    """Random keys as their integers, and no weak types, so a state goes in as it came out."""

    def leaf(x: Any) -> Any:
        is_key = jax.dtypes.issubdtype(jnp.result_type(x), jax.dtypes.prng_key)
        return jax.random.key_data(x) if is_key else jnp.asarray(x, jnp.result_type(x))

    return jax.tree.map(leaf, tree)


def lane_width() -> int:
    """How many chains one call advances. A CPU gives each a thread; a GPU takes them as a batch."""
    return 1 if jax.default_backend() == "cpu" else 4


class Unfinished(KeyboardInterrupt):
    """The argument is the chains so far, if any had draws."""


class Runner:
    def __init__(self, kernel: Kernel, metric: Metric) -> None:
        self.kernel, self._turn = kernel, int(np.clip(2**19 // kernel.recorded, 1, 500))
        self._width = lane_width()
        averaging_start, averaging_update = dual_averaging(gamma=0.1)

        def start(setting: Setting, u: Array, seed: Array) -> tuple[Any, Any]:
            state, step = kernel.begin(setting.metric, u, _key(seed))
            return (state, averaging_start(jnp.log(setting.step_size)), jnp.asarray(True)), step

        def turn(
            setting: Setting, u: Array, seed: Array, saved: Any, fresh: Array, count: Array
        ) -> Any:
            initial, step = start(setting, u, seed)

            @jax.jit
            def transition(plain: Any) -> tuple[Any, Any]:
                state, average, first = jax.tree.map(
                    lambda x, like: x if x.shape == jnp.shape(like) else _key(x), plain, initial
                )
                adapting = (setting.acceptance > 0) & (average[3] > 0)
                step_size = jnp.where(adapting, jnp.exp(average[0]), setting.step_size)
                state, record = step(state, step_size, first)
                shortfall = jnp.where(first, 0.0, setting.acceptance - record["acceptance_rate"])
                average = averaging_update(shortfall, average)
                return _plain(
                    ((state, average, jnp.asarray(False)), record | {"step_size": step_size})
                )

            def advance(k: Array, carried: tuple[Any, Any]) -> tuple[Any, Any]:
                state, record = transition(carried[0])
                return state, jax.tree.map(
                    lambda many, one: many.at[k].set(one), carried[1], record
                )

            state = jax.lax.cond(fresh, lambda: _plain(initial), lambda: saved)
            shapes = transition.eval_shape(state)[1]
            records = jax.tree.map(lambda s: jnp.zeros((self._turn, *s.shape), s.dtype), shapes)
            return jax.lax.fori_loop(0, count, advance, (state, records))

        def lane(setting: Setting, u: Array, seed: Array, saved: Any, *shared: Array) -> Any:
            if self._width > 1:
                return jax.vmap(lambda *own: turn(setting, *own, *shared))(u, seed, saved)
            own = jax.tree.map(lambda array: array[0], (u, seed, saved))
            return jax.tree.map(lambda array: array[None], turn(setting, *own, *shared))

        setting = Setting(metric, np.float64(1), np.float64(0))
        own = metric.centre, np.zeros(2, np.uint32)
        shapes = *own, jax.eval_shape(lambda *args: _plain(start(*args)[0]), setting, *own)
        blank = jax.tree.map(lambda x: np.zeros((self._width, *x.shape), x.dtype), shapes)
        self._blank = blank[2]
        self._program = compiled(lane, setting, *blank, np.True_, np.int64(1))

    def run(
        self,
        setting: Setting,
        starts: np.ndarray,
        streams: list[np.random.Generator],
        length: Length,
        workers: Workers,
    ) -> Chains:
        log, ledger = Log(len(starts), length), workers.ledger
        unwanted = "blocks" if setting.acceptance else "slope"  # each is large, and of one use
        whitened, on_device = setting.metric.whitened(starts), jax.device_put(setting)
        seeds = np.stack([rng.integers(2**32, size=2, dtype=np.uint32) for rng in streams])
        lanes = [
            np.minimum(first + np.arange(self._width), len(starts) - 1)
            for first in range(0, len(starts), self._width)
        ]
        keys = [key_of(seeds[k], starts[k], length, *jax.tree.leaves(setting)) for k in lanes]

        def lane(number: int) -> None:
            chains, state, count = lanes[number], self._blank, 2
            if entry := ledger.read(keys[number]):
                leaves = [entry.pop(f"state {k}") for k in range(len(jax.tree.leaves(state)))]
                state = jax.tree.unflatten(jax.tree.structure(state), leaves)
                log.restore(chains, entry)

            def progress() -> Entry:
                leaves = enumerate(jax.tree.leaves(state))
                return {f"state {k}": np.asarray(leaf) for k, leaf in leaves} | log.entry(chains)

            while (done := int(log.done[chains[0]])) < length.total:
                count, began = min(count, self._turn, length.total - done), time.perf_counter()
                own = whitened[chains], seeds[chains], state
                state, records = self._program(on_device, *own, np.bool_(not done), np.int64(count))
                records.pop(unwanted, None)
                log.add(chains, records, count)
                ledger.write(keys[number], progress, finished=done + count == length.total)
                workers.advance(count * len(chains))
                # The draws do not depend on where a turn ends, so its length may follow the clock.
                pace = _TURN_SECONDS / (time.perf_counter() - began)
                count = int(np.clip(count * pace, 1, 4 * count))

        is_warm_up = bool(setting.acceptance)
        workers.begin("warming up" if is_warm_up else "sampling", len(starts) * length.total)
        try:
            workers.map(lane, ledger.due(keys, are_long=not is_warm_up and length.draws > 100))
        except KeyboardInterrupt:
            raise Unfinished(None if is_warm_up else log.chains()) from None
        chains = log.chains()
        assert chains is not None
        return chains
