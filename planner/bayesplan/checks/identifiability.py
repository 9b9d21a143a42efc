"""Directions in which the parameters can move without changing what the model expects."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from bayesplan_backends.expressions import Program, stage, substitute, symbol, widest
from bayesplan_backends.threads import serial_blas

from ..graph import Coordinates, Graph, Values
from ..graph.laws import mask_of, reads, stage_law, unwrapped
from ..planning import Refused
from ..tasks.draws import batches
from ..tasks.simulating import Step
from .finding import Finding, NotApplicable, Subject
from .parameters import parameters

MAX_PARAMETERS = 500
_FLAT = 1e-10
"""A singular value below this, with every column of length one, is rounding error."""


def _weighted(law: Any, value: Any, weights: Any) -> Any:
    return (jnp.where(mask_of(law), unwrapped(law).log_prob(value), 0.0) * weights).sum()


def _scores(
    graph: Graph, coordinates: Coordinates, point: Values, rng: np.random.Generator
) -> np.ndarray:
    """Gradients of the log density of replicated nodes, which span the Fisher information.

    Effects count as observed. Random weights keep equal replicates from giving equal rows.
    """
    sites = (graph[name] for name in graph.names("latent", "observed"))
    steps = [Step(node) for node in sites if not reads(node.law).isdisjoint(coordinates.names)]
    terms, weights = [], {}
    for k, step in enumerate(steps):
        node = step.node
        value = symbol(f"\0value {k}", node.shape, node.value.dtype)
        weights[k] = symbol(
            f"\0weight {k}", node.shape[: len(node.shape) - unwrapped(node.law).event_dim]
        )
        terms.append(stage_law(_weighted, node.law, value, weights[k]))
    program = Program(substitute(terms, coordinates.natural))
    free = {each.free.name: each.free for each in coordinates.charts.values()}
    others = {name: expr for expr, name in program.inputs.items() if name not in free}

    def gradient(free: dict[str, Any], others: dict[str, Any]) -> Any:
        slopes = jax.grad(lambda x: sum(program.at(x | others), 0.0))(free)
        return jnp.concatenate(
            [slopes[each.free.name].ravel() for each in coordinates.charts.values()]
        )

    score = Program(stage(gradient, free, others))
    at = point | {c.free.name: Program(c.inverse)(point, 1) for c in coordinates.charts.values()}
    rows = []
    for piece in batches(coordinates.dimension + 12, widest(score.outputs)):
        count, drawn = piece.stop - piece.start, {}
        for k, step in enumerate(steps):
            drawn[f"\0value {k}"] = np.nan_to_num(step.drawn(point, None, rng, count))
            drawn[weights[k].name] = rng.standard_normal((count, *weights[k].shape))
        rows.append(score(at | drawn, count))
    return np.vstack(rows)


def _flat_directions(scores: np.ndarray) -> np.ndarray:
    """One a row, each with a coordinate of its own, so that they are as sparse as can be."""
    norms = np.linalg.norm(scores, axis=0)
    norms = np.where(norms > 0, norms, 1)
    _, values, axes = np.linalg.svd(scores / norms)
    if not len(flat := axes[values < _FLAT]):
        return flat
    pivots = scipy.linalg.qr(flat, pivoting=True)[2][: len(flat)]
    flat = np.linalg.solve(flat[:, pivots], flat)
    return np.where(np.abs(flat) > 1e-6, flat / norms, 0)


def _described(direction: np.ndarray, labels: list[str]) -> str:
    involved = np.flatnonzero(direction)
    steps = direction[involved] / direction[involved[0]]
    text = " ".join(f"{step:+.3g} {labels[k]}" for step, k in zip(steps[:6], involved))
    return f"Only the prior constrains the direction {text}{' ...' * (len(involved) > 6)}."


def _labels(subject: Subject, coordinates: Coordinates) -> Iterator[str]:
    for name, each in coordinates.charts.items():
        own = subject.result.nodes[name].elements()[: each.free.size]
        yield from own if each.natural is each.free else (f"unconstrained {label}" for label in own)


def identifiability(subject: Subject) -> Finding:
    graph = subject.graph
    coordinates = Coordinates(graph, parameters(graph))
    if not 0 < coordinates.dimension <= MAX_PARAMETERS:
        raise NotApplicable(
            f"It takes 1 to {MAX_PARAMETERS} parameters, and there are {coordinates.dimension:,}."
        )
    if factors := [k for k in graph.names("factor") if graph[k].density.symbols]:
        raise NotApplicable(f"The factor {factors[0]!r} has no data that could be replicated.")
    point = {name: values[0, -1:] for name, values in subject.latents.items()}
    try:
        with serial_blas():
            scores = _scores(graph, coordinates, point, np.random.default_rng(subject.seed))
    except Refused as refused:
        raise NotApplicable(refused.refusal.grounds[0]) from None
    except (NotImplementedError, ValueError) as error:
        raise NotApplicable(f"The density has no gradient: {error}") from error
    if not np.isfinite(scores).all():
        raise NotApplicable("The density has no finite gradient at the draw that was tried.")
    flat, labels = _flat_directions(scores), list(_labels(subject, coordinates))
    sentences = [_described(direction, labels) for direction in flat[:4]]
    sentences += [f"There are {len(flat) - 4} more."] * (len(flat) > 4)
    informed = [
        f"Every direction of the {coordinates.dimension} parameters changes the likelihood."
    ]
    return Finding(not len(flat), sentences or informed, {"flat_directions": len(flat)})
