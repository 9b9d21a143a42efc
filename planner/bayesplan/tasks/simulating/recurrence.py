"""Sites of a scan that feed back into each other, drawn by running the scan itself."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from ...graph import Graph, Values
from ...graph.laws import unwrapped
from .steps import Step, in_fixed_batches, keys


class Recurrence:
    def __init__(
        self, model: Callable[[], Any], graph: Graph, steps: Sequence[Step], earlier: Values
    ) -> None:
        """`earlier` has a symbol for each value that is known before these are drawn."""
        self._steps = {step.node.name: step for step in steps}
        self._earlier, self._model = earlier, model
        # Inside the scan a site is first handed its step's number, and then its value.
        self._counters = {
            name: np.indices(step.node.shape)[0] for name, step in self._steps.items()
        }
        self._later = {
            name: np.zeros(graph[name].shape, graph[name].value.dtype)
            for name in graph.names("latent", "observed")
        }
        given = {name: step.node.value for name, step in self._steps.items()}
        noise = {name: step.noise for name, step in self._steps.items() if step.factual}
        size = graph.size(self._steps) // 8
        self._program = in_fixed_batches(self._run, size, earlier, given, noise)

    def _run(self, key: Any, earlier: Values, given: Values, noise: Values) -> Values:
        def choose(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or (step := self._steps.get(site["name"])) is None:
                return None
            name, law, shape = site["name"], site["fn"], site["value"].shape
            at, base = site["value"].ravel()[0], unwrapped(law)
            if step.factual and step.family:
                return step.family.value(base, noise[name][at]).astype(given[name].dtype)
            own = jax.random.fold_in(jax.random.fold_in(key, list(self._steps).index(name)), at)
            fresh = base.expand(shape[: len(shape) - base.event_dim]).sample(own)
            known = jnp.broadcast_to(step.known, step.node.shape)[at]
            return jnp.where(known, given[name][at], fresh).astype(given[name].dtype)

        outside = jax.tree.map(jnp.asarray, self._later | earlier | self._counters)
        counted = handlers.substitute(self._model, data=outside)
        with handlers.block():
            chosen = handlers.seed(handlers.substitute(counted, substitute_fn=choose), 0)
            sites = handlers.trace(chosen).get_trace()
        return {name: sites[name]["value"] for name in self._steps}

    def __call__(
        self, values: Values, given: Values, noise: Values, rng: np.random.Generator, count: int
    ) -> Values:
        def typed(array: np.ndarray | None, like: Any) -> np.ndarray:
            array = np.nan_to_num(0 if array is None else array)
            return np.broadcast_to(array, (count, *like.shape)).astype(like.dtype)

        earlier = {name: typed(values[name], like) for name, like in self._earlier.items()}
        given = {name: typed(given.get(name), s.node.value) for name, s in self._steps.items()}
        return self._program(keys(rng, count), earlier, given, noise)
