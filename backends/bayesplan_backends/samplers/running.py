"""A kernel compiled once, for warm-up and sampling alike, and run on a thread for each chain."""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from ..arrays import Array
from ..compiling import compiled
from ..threads import Workers
from .kernels import MAX_TREE_DEPTH, Kernel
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


class Runner:
    def __init__(self, kernel: Kernel, metric: Metric) -> None:
        self.kernel, self._turn = kernel, int(np.clip(2**19 // kernel.recorded, 1, 500))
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

        example = (
            Setting(metric, np.float64(1), np.float64(0)),
            metric.centre,
            np.zeros(2, np.uint32),
        )
        shapes = jax.eval_shape(lambda *args: _plain(start(*args)[0]), *example)
        self._blank = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes)
        self._program = compiled(turn, *example, self._blank, np.True_, np.int64(1))

    def run(
        self,
        setting: Setting,
        starts: np.ndarray,
        streams: list[np.random.Generator],
        length: "Length",
        workers: Workers,
    ) -> Chains:
        total, shape = length.skipped + length.draws * length.thinning, (len(starts), length.draws)
        unwanted = "blocks" if setting.acceptance else "slope"  # each is large, and of one use
        kept: dict[tuple[str, ...], np.ndarray] = {}
        whitened, setting = setting.metric.whitened(starts), jax.device_put(setting)

        def chain(number: int) -> np.ndarray:
            seed = streams[number].integers(2**32, size=2, dtype=np.uint32)
            state, done, count, trouble = self._blank, 0, 2, np.zeros(2, int)
            while done < total:
                count, began = min(count, self._turn, total - done), time.perf_counter()
                arguments = whitened[number], seed, state, np.bool_(not done), np.int64(count)
                state, records = self._program(setting, *arguments)
                records.pop(unwanted, None)
                records = jax.tree.map(lambda array, n=count: np.asarray(array)[:n], records)
                steps = np.arange(done, done + count) - length.skipped
                if "diverging" in records:
                    flags = records["diverging"], records["n_steps"] >= 2**MAX_TREE_DEPTH - 1
                    trouble += np.sum(flags, axis=1, where=steps >= 0)
                wanted = (steps >= 0) & ((steps + 1) % length.thinning == 0)
                for path, array in jax.tree.leaves_with_path(records):
                    empty = np.empty((*shape, *array.shape[1:]), array.dtype)
                    store = kept.setdefault(tuple(each.key for each in path), empty)
                    store[number, steps[wanted] // length.thinning] = array[wanted]
                workers.advance(count)
                done += count
                # The draws do not depend on where a turn ends, so its length may follow the clock.
                count = int(
                    np.clip(count * _TURN_SECONDS / (time.perf_counter() - began), 1, 4 * count)
                )
            return trouble

        workers.begin("warming up" if unwanted == "blocks" else "sampling", len(starts) * total)
        divergences, saturations = sum(workers.map(chain, range(len(starts))), np.zeros(2, int))
        blocks = {path[1]: array for path, array in kept.items() if len(path) > 1}
        stats = {path[0]: array for path, array in kept.items() if len(path) == 1}
        return Chains(
            stats.pop("point"), stats, length.thinning, int(divergences), int(saturations), blocks
        )


class Length(NamedTuple):
    skipped: int
    draws: int
    thinning: int
