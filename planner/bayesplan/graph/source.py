"""A model function with its arguments, kept so that it can be traced again on other data."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from ..errors import ModelError
from .carries import WideCarries
from .data import Input

Built = TypeVar("Built")


class Reading(NamedTuple):
    """The model as a NumPyro function of no arguments."""

    model: Callable[[], Any]
    inputs: dict[str, Input]
    declared: Mapping[str, dict[str, Any]] | None = None
    """The native tracer's nodes in order, with what each says of itself."""


def snapshot(value: Any) -> Any:
    """The value with copies of its arrays and tables, which the user may go on to change."""
    if type(value) is dict:
        return {key: snapshot(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    is_mutable = isinstance(value, np.ndarray) or hasattr(value, "to_numpy")
    return copy.deepcopy(value) if is_mutable else value


class _WithPriors(Messenger):
    def __init__(self, model: Callable[[], Any], priors: Mapping[str, Any]) -> None:
        super().__init__(model)
        self._priors = priors

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self._priors:
            law, old = self._priors[msg["name"]], msg["fn"]
            batch = old.shape()[: len(old.shape()) - law.event_dim]
            msg["fn"] = law.expand(batch).to_event(old.event_dim - law.event_dim)


@dataclass(frozen=True, eq=False)
class Source:
    readings: Callable[["Source"], Iterator[Reading]]
    """The front end: the ways to hand the model its arguments, in the order to try them."""
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    observed: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Data that replace those of the named sites."""
    constants: Mapping[str, Input] = field(default_factory=dict)
    priors: Mapping[str, Any] = field(default_factory=dict)
    """Distributions that replace those of the named latents."""

    @property
    def _parameters(self) -> list[inspect.Parameter]:
        model = self.model
        while isinstance(model, Messenger):
            model = model.fn
        return list(inspect.signature(model).parameters.values())

    @property
    def positional(self) -> dict[str, Any]:
        names = [p.name for p in self._parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names += [f"argument {k}" for k in range(len(names), len(self.args))]
        return dict(zip(names, self.args))

    @property
    def arguments(self) -> dict[str, Any]:
        """By name, defaults included."""
        defaults = {p.name: p.default for p in self._parameters if p.default is not p.empty}
        return defaults | self.positional | dict(self.kwargs)

    def with_arguments(self, values: Mapping[str, Any]) -> "Source":
        positional, kwargs = self.positional, dict(self.kwargs)
        for name, value in values.items():
            (positional if name in positional else kwargs)[name] = snapshot(value)
        return replace(self, args=tuple(positional.values()), kwargs=kwargs)

    def build(self, builder: Callable[[Reading], Built]) -> Built:
        """What the builder makes of the first reading that it accepts."""
        failures: list[ModelError] = []
        for reading in self.readings(self):
            model = WideCarries(reading.model)
            if self.observed:  # as JAX arrays, which a scan can index
                model = handlers.condition(model, jax.device_put(dict(self.observed)))
            if self.priors:
                model = _WithPriors(model, self.priors)
            try:
                return builder(reading._replace(model=model))
            except ModelError as error:
                failures.append(error)
        # A fault found in a model that ran says more than a failure to run it.
        raise next((error for error in failures if error.__cause__ is None), failures[0])
