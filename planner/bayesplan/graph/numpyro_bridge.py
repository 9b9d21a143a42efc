"""Into and out of NumPyro."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from bayesplan_backends.expressions import evaluate

from ..errors import ModelError
from .assembly import assemble
from .data import clean, is_column
from .laws import filled, leaves
from .nodes import Graph, Input, Node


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


def from_numpyro(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Trace an unchanged NumPyro model. Its array arguments become named inputs."""
    if not callable(model):
        raise TypeError(f"from_numpyro needs a model function, not {type(model).__name__}.")
    names = _argument_names(model, len(args))
    failures: list[ModelError] = []
    tried: set[tuple[str, ...]] = set()
    for convert in _READINGS:
        inputs: dict[str, Input] = {}
        given = [_converted(value, name, inputs, convert) for name, value in zip(names, args)]
        named = {name: _converted(value, name, inputs, convert) for name, value in kwargs.items()}
        if tuple(inputs) in tried:
            continue
        tried.add(tuple(inputs))
        try:
            return assemble(partial(model, *given, **named), inputs)
        except ModelError as error:
            failures.append(error)
    # A fault found in a model that ran says more than a failure to run it.
    raise next((error for error in failures if error.__cause__ is None), failures[0])


def _argument_names(model: Callable[..., Any], count: int) -> list[str]:
    while isinstance(model, Messenger):
        model = model.fn
    parameters = inspect.signature(model).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"argument {k}" for k in range(len(names), count))]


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
            reads = {name for each in leaves(node.law) for name in each.symbols}
            if not node.in_scan and reads | (node.value.symbols - {node.name}) <= values.keys():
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
