"""Into and out of NumPyro."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesplan_backends.expressions import evaluate

from ..errors import ModelError
from .assembly import traced
from .data import Input, clean, is_column
from .laws import filled, leaves, reads
from .nodes import Graph, Node
from .source import Reading, Source, snapshot


def _converted(
    value: Any, name: str, inputs: dict[str, Input], convert: Callable[[Any], bool]
) -> Any:
    """An argument with its arrays cleaned and entered in `inputs`."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended):
        return value
    is_numeric = isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biufc"
    if (is_numeric and value.ndim) or convert(value):
        try:
            each = clean(value, name)
        except ModelError:
            if is_column(value) and str(value.dtype).startswith(("cat", "Cat", "Enum")):
                raise
            return value  # text or ragged: the model may know what to do with it
        if isinstance(value, jax.Array):
            value = jax.device_put(each.value)
            inputs[name] = Input(np.asarray(value))
            return value
        inputs[name] = each
        return each.value.view()
    if type(value) is dict:
        return {k: _converted(v, f"{name}[{k!r}]", inputs, convert) for k, v in value.items()}
    if type(value) in (list, tuple) and not all(isinstance(v, int | float) for v in value):
        items = (_converted(v, f"{name}[{k}]", inputs, convert) for k, v in enumerate(value))
        return type(value)(items)
    return value


_READINGS: tuple[Callable[[Any], bool], ...] = (
    is_column,
    lambda value: hasattr(value, "to_numpy") or isinstance(value, list),
    lambda value: False,
)
"""What to turn into arrays, in the order tried: a model may want its lists or tables kept."""


def _readings(source: Source) -> Iterator[Reading]:
    if source.constants:
        raise ModelError(
            f"{next(iter(source.constants))!r} is part of an argument. Pass the whole"
            f" argument, one of {list(source.arguments)}."
        )
    tried: set[tuple[str, ...]] = set()
    for convert in _READINGS:
        inputs: dict[str, Input] = {}
        given = [_converted(v, name, inputs, convert) for name, v in source.positional.items()]
        named = {name: _converted(v, name, inputs, convert) for name, v in source.kwargs.items()}
        if tuple(inputs) not in tried:
            tried.add(tuple(inputs))
            yield Reading(partial(source.model, *given, **named), inputs)


def from_numpyro(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Trace an unchanged NumPyro model. Its array arguments become named inputs."""
    if not callable(model):
        raise TypeError(f"from_numpyro needs a model function, not {type(model).__name__}.")
    return traced(Source(_readings, model, *snapshot((args, kwargs))))


def _declare(node: Node, values: dict[str, Any]) -> Any:
    law: dist.Distribution = filled(node.law, evaluate(leaves(node.law), values))
    with ExitStack() as stack:
        for plate in node.plates:
            stack.enter_context(numpyro.plate(plate.name, plate.size, dim=plate.dim))
        if node.scale is not None:
            stack.enter_context(numpyro.handlers.scale(scale=evaluate(node.scale, values)))
        if node.kind == "latent":
            repeats = node.shape[: len(node.shape) - len(law.shape())]
            return numpyro.sample(node.name, law.expand_by(repeats))
        auxiliary = {"is_auxiliary": True} if node.kind == "factor" else {}
        return numpyro.sample(node.name, law, obs=evaluate(node.value, values), infer=auxiliary)


def to_numpyro(graph: Graph) -> Callable[[], None]:
    """The graph as a NumPyro model that takes no arguments."""

    def model() -> None:
        values: dict[str, Any] = {}
        postponed = []
        for node in graph.nodes.values():
            if node.law is None:
                continue
            needed = reads(node.law) | (node.value.symbols - {node.name})
            if not node.in_scan and needed <= values.keys():
                values[node.name] = jnp.asarray(_declare(node, values))
                continue
            # A site in a scan reads its own earlier steps: declare it flat, weigh it afterwards.
            postponed.append(node)
            if node.kind == "latent":
                flat = dist.ImproperUniform(node.law.support, (), node.shape)
                values[node.name] = jnp.asarray(numpyro.sample(node.name, flat))
        for node in postponed:
            numpyro.factor(f"{node.name} density", evaluate(node.log_density, values))
        for name in graph.names("det"):
            numpyro.deterministic(name, evaluate(graph[name].value, values))

    return model
