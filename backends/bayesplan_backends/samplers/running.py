"""A kernel compiled once, warm-up and sampling together, and run on a thread for each chain."""

import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..compiling import compiled
from ..threads import Workers
from .kernels import MAX_TREE_DEPTH, Kernel, Start, Tuning, Warmup
from .target import Chains

_TURN_SECONDS = 0.3
"""How long a chain runs before it reports progress and looks for an interruption."""


def _plain(tree: Any) -> Any:
    """Random keys as their integers, and no weak types, so that a state can go in as it came out."""

    def leaf(x: Any) -> Any:
        is_key = jax.dtypes.issubdtype(jnp.result_type(x), jax.dtypes.prng_key)
        return jax.random.key_data(x) if is_key else jnp.asarray(x, jnp.result_type(x))

    return jax.tree.map(leaf, tree)


class Runner:
    def __init__(
        self, kernel: Kernel, warmup: Warmup, tuning: Tuning, start: Start, size: int
    ) -> None:
        """`size` is the number of values recorded at a step."""
        self.warmup, self._turn = warmup, int(np.clip(2**19 // size, 1, 250))
        self._blank = jax.tree.map(
            lambda each: np.zeros(each.shape, each.dtype),
            jax.eval_shape(lambda *args: _plain(kernel(warmup, *args)[0]), tuning, start),
        )

        def turn(tuning: Tuning, start: Start, state: Any, fresh: Any, count: Any) -> Any:
            first, step = kernel(warmup, tuning, start)
            state = jax.lax.cond(fresh, lambda: _plain(first), lambda: state)

            def body(state: Any) -> tuple[Any, Any]:
                typed = jax.tree.map(
                    lambda x, like: (
                        jax.random.wrap_key_data(x, impl="threefry2x32")
                        if x.shape != jnp.shape(like)
                        else x
                    ),
                    state,
                    first,
                )
                return _plain(step(typed))

            traced = jax.jit(body)
            shapes = traced.eval_shape(state)[1]
            records = jax.tree.map(lambda s: jnp.zeros((self._turn, *s.shape), s.dtype), shapes)

            def advance(k: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
                state, seen = traced(carried[0])
                return state, jax.tree.map(lambda all, one: all.at[k].set(one), carried[1], seen)

            return jax.lax.fori_loop(0, count, advance, (state, records))

        self._program = compiled(turn, tuning, start, self._blank, np.True_, np.int64(1))

    def run(
        self, tuning: Tuning, starts: Sequence[Start], draws: int, thinning: int, workers: Workers
    ) -> Chains:
        total, shape = self.warmup.steps + draws * thinning, (len(starts), draws)
        kept: dict[Any, np.ndarray] = {}
        workers.begin("sampling", len(starts) * total)
        tuning = jax.device_put(tuning)

        def chain(number: int) -> np.ndarray:
            state, done, count, trouble = self._blank, 0, 1, np.zeros(2, int)
            while done < total:
                count, began = min(count, self._turn, total - done), time.perf_counter()
                state, records = self._program(
                    tuning, starts[number], state, np.bool_(not done), np.int64(count)
                )
                records = jax.tree.map(lambda array: np.asarray(array)[:count], records)
                steps = np.arange(done, done + count) - self.warmup.steps
                saturated = records["n_steps"] >= 2**MAX_TREE_DEPTH - 1
                trouble += [flags[steps >= 0].sum() for flags in (records["diverging"], saturated)]
                wanted = (steps >= 0) & (steps % thinning == thinning - 1)
                blocks = {("block", name): each for name, each in records.pop("blocks", {}).items()}
                for key, array in (records | blocks).items():
                    store = kept.setdefault(key, np.empty((*shape, *array.shape[1:]), array.dtype))
                    store[number, steps[wanted] // thinning] = array[wanted]
                workers.advance(count)
                done += count
                # The draws do not depend on where a turn ends, so its length may follow the clock.
                count = int(
                    np.clip(count * _TURN_SECONDS / (time.perf_counter() - began), 1, 2 * count)
                )
            return trouble

        divergences, saturations = sum(workers.map(chain, range(len(starts))), np.zeros(2, int))
        blocks = {key[1]: kept.pop(key) for key in list(kept) if isinstance(key, tuple)}
        return Chains(kept.pop("point"), kept, thinning, int(divergences), int(saturations), blocks)
