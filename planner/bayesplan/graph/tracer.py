"""The native front end: a model declares its nodes, each a function of its parents."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..distributions.partly_observed import partly_observed
from ..errors import ModelError
from .assembly import traced
from .data import Input, clean
from .handles import Handle, Plate, open_plates
from .laws import leaves, numpyro_alone
from .nodes import Graph, Kind
from .recording import MAX_NODES, explained, too_many_nodes
from .source import Reading, Source, snapshot

Plates = Plate | Sequence[Plate] | None


@dataclass(frozen=True)
class _Declaration:
    handle: Handle
    kind: Kind
    function: Any = None
    parents: tuple[Handle, ...] = ()
    data: Input | None = None
    mask: np.ndarray | None = None
    linear_in: tuple[str, ...] = ()


@dataclass
class _Model:
    declarations: dict[str, _Declaration] = field(default_factory=dict)
    plates: dict[str, Plate] = field(default_factory=dict)


_current: ContextVar[_Model] = ContextVar("current_model")


def _model(name: str) -> _Model:
    if not isinstance(name, str) or not name or "\0" in name:
        raise ModelError(f"A name must be a string that is not empty, but got {name!r}.")
    if (model := _current.get(None)) is None:
        raise ModelError("declared outside a trace. Call bp.trace(model, *args).", name)
    if name in model.declarations or name in model.plates:
        raise ModelError("the name is used twice. In a loop, write f'name_{i}'.", name)
    if len(model.declarations) >= MAX_NODES:
        raise too_many_nodes(name)
    return model


def _declare(
    name: str, kind: Kind, function: Any, parents: Sequence[Any], plate: Plates, **details: Any
) -> Handle:
    model = _model(name)
    for parent in parents:
        if not isinstance(parent, Handle):
            raise ModelError(
                f"a parent must be a node, not {type(parent).__name__}. Wrap data in"
                " bp.const(name, value).",
                name,
            )
        if getattr(model.declarations.get(parent.name), "handle", None) is not parent:
            cause = (
                f"its parent {parent.name!r} belongs to another trace. Declare it in this model."
            )
            raise ModelError(cause, name)
    if isinstance(function, dist.Distribution):
        if parents or leaves(function, Handle):
            raise ModelError("with parents, pass a function: lambda m: dist.Normal(m, 1).", name)
    elif kind != "const" and not callable(function):
        raise ModelError(f"expected a function, but got {type(function).__name__}.", name)
    given = tuple(plate) if isinstance(plate, list | tuple) else () if plate is None else (plate,)
    if not all(isinstance(each, Plate) for each in given):
        raise ModelError("`plate` takes what bp.plate(name, size) returns, or several.", name)
    inherited = [each for parent in parents for each in parent.plates]
    plates = inherited if kind == "det" else () if kind == "const" else open_plates.get() + given
    handle = Handle(name, tuple(dict.fromkeys(plates)))
    model.declarations[name] = _Declaration(handle, kind, function, tuple(parents), **details)
    return handle


def sample(name: str, dist_fn: Any, *parents: Handle, plate: Plates = None) -> Handle:
    """A latent. `dist_fn` gets the parents' values; with no parents a distribution will do."""
    return _declare(name, "latent", dist_fn, parents, plate)


def observe(
    name: str, dist_fn: Any, *parents: Handle, obs: Any, mask: Any = None, plate: Plates = None
) -> Handle:
    """Data. `mask` is true where a value was observed."""
    if obs is None or isinstance(obs, Handle):
        raise ModelError("`obs` takes the data itself. For an unknown, use bp.sample.", name)
    if mask is not None:
        mask = clean(mask, name).value
        if not np.isin(mask, (0, 1)).all():
            raise ModelError("the mask must be true or false for each observation.", name)
        mask = mask.astype(bool)
    return _declare(name, "observed", dist_fn, parents, plate, data=clean(obs, name), mask=mask)


def det(
    name: str, fn: Callable[..., Any], *parents: Handle, linear_in: Sequence[Handle | str] = ()
) -> Handle:
    """A calculation. `linear_in` is a claim about parents: checked, never needed or trusted."""
    claimed = [linear_in] if isinstance(linear_in, Handle | str) else linear_in
    names = tuple(each.name if isinstance(each, Handle) else each for each in claimed)
    if strangers := set(names) - {getattr(parent, "name", None) for parent in parents}:
        raise ModelError(f"linear_in names {sorted(strangers)}, which are not its parents.", name)
    return _declare(name, "det", fn, parents, None, linear_in=names)


def const(name: str, value: Any) -> Handle:
    """A fixed input."""
    return _declare(name, "const", None, (), None, data=clean(value, name))


def joint_prior(name: str, log_density_fn: Callable[..., Any], *parents: Handle) -> Handle:
    """An extra factor of the density: the sum of what `log_density_fn` returns."""
    return _declare(name, "factor", log_density_fn, parents, None)


def plate(name: str, size: int) -> Plate:
    """A named repetition axis. A node in several plates has the outermost as its first axis."""
    model = _model(name)
    if not isinstance(size, int | np.integer) or size < 0:
        raise ModelError(f"a plate's size must be a whole number, not {size!r}.", name)
    return model.plates.setdefault(name, Plate(name, int(size)))


def _in_plates(declared: _Declaration, law: dist.Distribution, stack: ExitStack) -> Any:
    name, plates = declared.handle.name, declared.handle.plates
    sizes, batch = tuple(each.size for each in plates), law.batch_shape
    outer = {each for parent in declared.parents for each in parent.plates} & {*plates[:-1]}
    misaligned = 0 < len(batch) <= len(plates) - 1 - min(map(plates.index, outer), default=99)
    if (
        misaligned
        or len(batch) > len(sizes)
        or any(given not in (1, size) for given, size in zip(batch[::-1], sizes[::-1]))
    ):
        raise ModelError(
            f"its distribution has batch shape {batch}, which does not line up with its plates"
            f" {dict(zip((each.name for each in plates), sizes))}. Give a value from an outer plate"
            " an axis for each inner one, as in a[:, None], and mark vectors with .to_event(1).",
            name,
        )
    for dim, each in enumerate(plates, -len(plates)):
        if each.size:  # NumPyro has no empty plates
            stack.enter_context(numpyro.plate(each.name, each.size, dim=dim))
    return law.expand(sizes)


def _run(declared: _Declaration, parents: list[Any]) -> Any:
    name, function = declared.handle.name, declared.function
    data = None if declared.data is None else declared.data.value
    if declared.kind == "const":
        return jnp.asarray(data)
    outcome = function if isinstance(function, dist.Distribution) else function(*parents)
    for handle in leaves(outcome, Handle):
        raise ModelError(f"it uses {handle.name!r} without listing it as a parent.", name)
    if declared.kind == "det":
        return numpyro.deterministic(name, jnp.asarray(outcome))
    if declared.kind == "factor":
        return numpyro.factor(name, jnp.asarray(outcome))
    if not isinstance(outcome, dist.Distribution):
        kind = type(outcome).__name__
        raise ModelError(f"its function must return a NumPyro distribution, not {kind}.", name)
    with ExitStack() as stack:
        if data is not None and declared.mask is not None:
            try:
                outcome = partly_observed(outcome, declared.mask, data.shape)
            except ValueError as error:
                raise ModelError(str(error), name) from None
        if declared.handle.plates:
            outcome = _in_plates(declared, outcome, stack)
        return numpyro.sample(name, outcome, obs=data)


def _readings(source: Source) -> Iterator[Reading]:
    declared = _Model()
    token = _current.set(declared)
    try:
        with numpyro_alone():
            source.model(*source.args, **source.kwargs)
    finally:
        _current.reset(token)
    declarations = declared.declarations
    for name, data in source.constants.items():
        declarations[name] = replace(declarations[name], data=data)

    def as_numpyro() -> None:
        values: dict[str, Any] = {}
        for name, each in declarations.items():
            try:
                values[name] = _run(each, [values[parent.name] for parent in each.parents])
            except ModelError:
                raise
            except Exception as error:
                raise explained(error, name) from error

    inputs = {
        k: each.data for k, each in declarations.items() if each.kind == "const" and each.data
    }
    details = {
        name: {"parents": tuple(p.name for p in each.parents), "linear_in": each.linear_in}
        for name, each in declarations.items()
    }
    yield Reading(as_numpyro, inputs, details)


def trace(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Call `model(*args, **kwargs)` and record what it declares."""
    return traced(Source(_readings, model, *snapshot((args, kwargs))))
