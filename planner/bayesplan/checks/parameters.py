"""A model's parameters, as opposed to the effects and states that they govern."""

import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, operations, value_of

from ..graph import Graph, Node
from ..graph.density import is_imputed
from ..graph.laws import leaves, reads, unwrapped
from ..structure import Degrees


def _is_innovation(graph: Graph, node: Node) -> bool:
    """A standardised array that another latent scales: an effect in its non-centred form."""
    base = unwrapped(node.law)
    loc, scale = (vars(base).get(name) for name in ("loc", "scale"))
    if node.value.size < 2 or loc is None or scale is None or isinstance(base, dist.LogNormal):
        return False
    loc, scale = (value_of(x) if isinstance(x, Expr) else x for x in (loc, scale))
    if np.any(loc != 0) or np.any(scale != 1):
        return False
    others = [name for name in graph.latents if name != node.name]
    degree = Degrees.of_blocks([[node.name], others])
    tops = [e for name in graph.names("latent", "observed") for e in leaves(graph[name].law)]
    for op in operations(tops, lambda expr: node.name not in expr.symbols):
        sides = [degree(arg) for arg in op.args]
        is_product = op.name in ("mul", "div", "dot_general")
        if is_product and any(a[0] == 1 and not b[0] and b[1] for a, b in (sides, sides[::-1])):
            return True
    return False


def parameters(graph: Graph) -> list[str]:
    """The continuous latents whose prior is given outright, with no latent in it."""
    nodes = (graph[name] for name in graph.latents if not is_imputed(graph, name))
    return [
        node.name
        for node in nodes
        if node.value.dtype == float
        and node.value.size
        and not reads(node.law)
        and not _is_innovation(graph, node)
    ]
