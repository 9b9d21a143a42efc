"""Which priors are not probability distributions as they stand."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.integrate import tanhsinh

from bayesplan_backends.expressions import Program, substitute, value_of

from .charts import Values, chart
from .density import is_imputed
from .laws import family, is_masked, mask_of, stage_law, unwrapped
from .nodes import Graph, Node


def _flaw(graph: Graph, node: Node) -> str | None:
    if isinstance(unwrapped(node.law), dist.ImproperUniform):
        return "is flat, with no normalising constant"
    if is_masked(node.law) and not is_imputed(graph, node.name):
        mask = stage_law(mask_of, node.law)
        if not (mask.is_constant and value_of(mask).all()):
            return "is masked, which makes it flat"
    if node.scale is not None and not (
        node.scale.is_constant and (value_of(node.scale) == 1).all()
    ):
        return "is scaled, so it does not integrate to one"
    return None


def unnormalised(graph: Graph, latents: Iterable[str], spared: Iterable[str] = ()) -> Iterator[str]:
    """A sentence for each flawed prior of these latents, and each factor on them not spared."""
    latents = set(latents)
    for name in graph.ordered(latents):
        if flaw := _flaw(graph, graph[name]):
            yield f"The prior of {name!r} {flaw}."
    for name in graph.names("factor"):
        read = graph.ordered(latents.intersection(graph[name].density.symbols))
        if read and name not in spared:
            yield f"The factor {name!r} may change the prior of {read[0]!r} by an unknown amount."


def _total_mass(node: Node, point: Values) -> float:
    """Of the first element of a scalar law, by quadrature outwards from near its peak."""

    def first(law: Any, value: Any, free: Any) -> Any:
        volume = dist.biject_to(unwrapped(law).support).log_abs_det_jacobian(free, value)
        return (unwrapped(law).log_prob(value) + volume).ravel()[0]

    own = chart(node)
    density = stage_law(first, node.law, node.value, own.free)
    program = Program(substitute(density, {node.name: own.natural}))

    def heights(x: np.ndarray) -> np.ndarray:
        free = np.multiply.outer(x.ravel(), np.ones(own.free.shape))
        logs = program(point | {own.free.name: free}, x.size)
        return np.exp(np.nan_to_num(logs, nan=-np.inf)).reshape(x.shape)

    peak = Program(own.inverse)(point, 1).ravel()[0]
    for _ in range(4):
        grid = peak + np.sinh(np.linspace(-12, 12, 2401)) / 100
        peak = grid[heights(grid).argmax()]
    return float(tanhsinh(heights, [-np.inf, peak], [peak, np.inf], rtol=1e-6).integral.sum())


def miscounted(graph: Graph, point: Values) -> Iterator[str]:
    """A sentence for each home-made scalar prior that is measured not to integrate to one."""
    for node in (graph[name] for name in graph.latents):
        law = unwrapped(node.law)
        is_own = type(law).__module__.split(".")[0] not in ("numpyro", "bayesplan")
        if (is_own or "support" in vars(law)) and not (law.event_dim or node.is_discrete):
            mass = _total_mass(node, point)
            if not abs(mass - 1) < 1e-3:
                yield f"The prior of {node.name!r} ({family(law)}) integrates to {mass:.4g}."
