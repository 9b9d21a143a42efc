"""Ways in which a model function defeats prediction or simulation, found by tracing it again."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.expressions import Program

from ...errors import ModelError
from ...graph import Graph, Node, Values
from ...graph.laws import reads, stage_law
from ...graph.new_data import appended
from ...graph.opening import Opened, reopened
from ...graph.scatter import scatter
from ...planning import Refused
from .families import drawn_from
from .identity import resized


def _signature(node: Node, point: Values) -> np.ndarray:
    """A number for each row that changes with that row's distribution."""

    def density(law: Any) -> Any:
        like = jnp.zeros(node.shape, node.value.dtype)
        return law.log_prob(jnp.asarray(law.support.feasible_like(like)).astype(like.dtype))

    program = Program(stage_law(density, drawn_from(node.law)))
    values = {}
    for expr, name in program.inputs.items():
        known = point.get(name, np.ones((1, *expr.shape)))
        padded, is_known = resized(known[None], expr.shape)
        values[name] = np.where(is_known, padded[0], known.flat[0] if known.size else 1)
    return program(values, 1)[0]


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and not np.allclose(first, second, 1e-9, 1e-9, True)


def _point(graph: Graph) -> Values:
    return scatter(graph, graph.latents, np.full(1, 0.7), np.random.default_rng(0))


def refuse_shifting_rows(
    graph: Graph, new: Opened, data: Mapping[str, Any], *, appends: bool, are_alike: bool
) -> None:
    """A model that standardises or recodes its inputs would do so afresh on the new rows.

    Unless the new data append rows already, they are appended here. The fitted rows must not
    notice, and nor must the new ones, if rows `are_alike`: if no latent goes by row.
    """
    names = [k for k in graph.names("observed") if k in new.graph.nodes and graph[k].shape]
    both, point = new.graph, _point(graph)
    if not appends:
        assert graph.source is not None
        fitted, rows = graph.source.arguments, {graph[name].shape[0] for name in names}
        try:
            # Any other argument that changes may rightly move every row, so it stays as fitted.
            longer = {name: appended(fitted.get(name), value, rows) for name, value in data.items()}
            kept = {k: x for k, x in longer.items() if x is not data[k] or x is None}
            both, are_alike = reopened(graph, kept).graph, are_alike and len(kept) == len(data)
        except (ValueError, KeyError, TypeError):  # these inputs cannot be put end to end
            return
    for name in (name for name in names if reads(new.graph[name].law) <= set(graph.latents)):
        before, after, joint = (_signature(each[name], point) for each in (graph, new.graph, both))
        if not joint.ndim or len(joint) < len(before) + (1 if appends else len(after)):
            continue
        has_moved = are_alike and not appends and _differ(joint[len(joint) - len(after) :], after)
        if has_moved or _differ(joint[: len(before)], before):
            raise Refused(
                "shifting_rows",
                [
                    f"What the model makes of a row of {name!r} depends on the other rows, so under"
                    " new inputs its parameters would no longer mean what they did in the fit."
                ],
                "Standardise inputs and number groups outside the model function, fit again, and"
                " treat the new inputs with the same constants.",
                "To go on with a series, append the new rows to the fitted ones.",
            )


def refuse_reading_data(graph: Graph, new: Opened, data: Mapping[str, Any]) -> None:
    """Lags, residuals and bounds that are worked out from the observations stay as they are,
    whatever is drawn. Putting those observations in another order shows them up."""
    assert new.reading is not None and graph.source is not None
    for name in dict.fromkeys(each for each in new.feeds.values() if each in new.reading.inputs):
        with suppress(ModelError):
            rolled = np.roll(new.reading.inputs[name].value, 1, axis=0)
            other, point = reopened(graph, {**data, name: rolled}).graph, _point(graph)
            for site in new.graph.names("latent", "observed"):
                if _differ(*(_signature(each[site], point) for each in (new.graph, other))):
                    raise Refused(
                        "cannot_simulate",
                        [f"The distribution of {site!r} is worked out from the observed `{name}`."],
                        "Use the value that sample returns, in a scan for lags, so that what is"
                        " drawn can flow on. PredictiveTask replicates each row given the data.",
                    )
