"""One jaxpr from the latents' values to every site of a NumPyro model."""

import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesplan_backends.expressions import Expr, stage, symbol

from ..distributions.supports import is_whole
from ..errors import ModelError
from .data import Input, clean, inputs_behind, widened
from .laws import elementwise, filled, leaves, map_leaves, numpyro_alone, unwrapped
from .nodes import Kind, Node, PlateAxis

_LIBRARIES = tuple(str(Path(file).parent) for file in (jax.__file__, numpyro.__file__, np.__file__))
_OURS = str(Path(__file__).parents[2] / "bayesplan")

_CURES = {
    jax.errors.TracerBoolConversionError: (
        "Python `if`, `while`, `and` or `or` was applied to a traced value. Write"
        " jnp.where(condition, a, b), with & and | between conditions"
    ),
    jax.errors.TracerArrayConversionError: (
        "NumPy was given a traced value. Use jax.numpy on latents, and wrap a NumPy array in"
        " jnp.asarray before indexing it with one"
    ),
    jax.errors.TracerIntegerConversionError: (
        "a traced value was used as a Python integer. Index jnp.asarray(table), and compute sizes"
        " from the data with NumPy"
    ),
    jax.errors.ConcretizationTypeError: (
        "a traced value was used as a Python number. Use jax.numpy in place of float, int and math,"
        " and compute sizes from the data with NumPy"
    ),
}


MAX_NODES = 5000


def too_many_nodes(name: str) -> ModelError:
    return ModelError(
        f"the model has more than {MAX_NODES:,} nodes. In place of a Python loop, declare one node"
        " for the whole array, in a plate or a scan.",
        name,
    )


def explained(error: Exception, node: str | None = None, after: str | None = None) -> ModelError:
    """An exception from the user's code, with its line and, if we know one, its cure."""
    cause = next((cure for kind, cure in _CURES.items() if isinstance(error, kind)), None)
    cause = cause or f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.line and not f.filename.startswith((*_LIBRARIES, _OURS))]
    own = [f for f in own if "site-packages" not in f.filename] or own
    place = f" (line {own[-1].lineno}: {own[-1].line})" if own else ""
    lead = "" if node else f"After node {after!r}: " if after else "In the model: "
    return ModelError(f"{lead}{cause.rstrip('.')}{place}.", node)


class _Watcher(Messenger):
    """Cleans observations, and catches what NumPyro would let through or report obscurely."""

    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__(function)
        self.seen: dict[str, None] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        name = msg.get("name")
        if msg["type"] == "plate" and msg["args"][1] not in (None, msg["args"][0]):
            raise ModelError("subsampling gives a wrong posterior. Remove subsample_size.", name)
        if msg["type"] not in ("sample", "deterministic"):
            return
        if name in self.seen:
            raise ModelError("the name is used twice. In a loop, write f'name_{i}'.", name)
        self.seen[msg["name"]] = None
        if len(self.seen) > MAX_NODES:
            raise too_many_nodes(msg["name"])
        value = msg["value"]
        is_clean = type(value) is np.ndarray and value.dtype in (np.float64, np.int64)
        if msg.get("is_observed") and not (is_clean or isinstance(value, jax.Array | int | float)):
            msg["value"] = clean(value, msg["name"]).value


def run_sites(model: Callable[[], Any], **substitution: Any) -> dict[str, dict[str, Any]]:
    watcher = _Watcher(model)
    try:
        with handlers.block():
            seeded = handlers.seed(handlers.substitute(watcher, **substitution), 0)
            trace = handlers.trace(seeded).get_trace()
    except ModelError:
        raise
    except Exception as error:
        raise explained(error, after=next(reversed(watcher.seen), None)) from error
    return {k: site for k, site in trace.items() if site["type"] in ("sample", "deterministic")}


def _is_free(site: dict[str, Any], opened: Mapping[str, bool]) -> bool:
    return site["name"] in opened or (site["type"] == "sample" and not site["is_observed"])


def _placeholder(opened: Mapping[str, bool], site: dict[str, Any]) -> Any:
    if site["type"] != "sample" or not _is_free(site, opened):
        return None
    law, name = site["fn"], site["name"]
    if law.support is None:
        raise ModelError("its distribution has no support. Give the class a `support`.", name)
    if isinstance(unwrapped(law), dist.Delta):
        raise ModelError("a Delta latent has no density. Use numpyro.deterministic.", name)
    base = elementwise(law.support)
    is_count = is_whole(unwrapped(law))
    dtype = int if is_count else complex if base is dist.constraints.complex else float
    shape = law.shape(site["kwargs"]["sample_shape"])
    if site["is_observed"] and opened[name]:
        shape = jnp.broadcast_shapes(shape, jnp.shape(site["value"]))
    return jnp.zeros(shape, dtype)


def _free_symbols(model: Callable[[], Any], opened: Mapping[str, bool]) -> dict[str, Expr]:
    symbols: dict[str, Expr] = {}

    def run() -> None:
        for name, site in run_sites(model, substitute_fn=partial(_placeholder, opened)).items():
            if _is_free(site, opened):
                value = jnp.asarray(site["value"])
                symbols[name] = symbol(name, value.shape, value.dtype)

    jax.make_jaxpr(run)()
    return symbols


def _observation(name: str, law: dist.Distribution, value: Any) -> Any:
    if isinstance(
        value, int | float
    ):  # a literal, as in a soft constraint, holds for every element
        value = np.broadcast_to(value, law.shape())
    shape = jnp.shape(value)
    if jnp.iscomplexobj(value) and elementwise(law.support) is not dist.constraints.complex:
        raise ModelError(
            "the observations are complex. Use bayesplan.distributions.ComplexNormal.", name
        )
    if len(shape) < len(law.shape()) or any(
        expected not in (1, given) for given, expected in zip(shape[::-1], law.shape()[::-1])
    ):
        raise ModelError(
            f"the observations have shape {shape} but their distribution has shape {law.shape()}."
            " Give both the same shape, for example with obs.ravel() or mean[:, None].",
            name,
        )
    return value


def _log_density(name: str, law: dist.Distribution, value: Any) -> Any:
    if isinstance(unwrapped(law), dist.CategoricalProbs | dist.CategoricalLogits):
        value = jnp.asarray(value).astype(int)  # they index with it, and 3.0 is a fine label
    try:
        return jnp.asarray(law.log_prob(value), float)
    except Exception as error:
        raise explained(error, name) from error


def record(
    model: Callable[[], Any], inputs: dict[str, Input], opened: Mapping[str, bool]
) -> dict[str, Node]:
    """The model's sites as nodes, as yet without parents or checks.

    The observed and `det` sites in `opened` become symbols too. True there says that the shape
    comes from the observations, since the distribution's own is smaller.
    """
    sites: dict[str, dict[str, Any]] = {}
    owned: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def own(leaf: Any, copy: Callable[[np.ndarray], np.ndarray] = widened) -> Any:
        if not isinstance(leaf, np.ndarray) or inputs_behind([leaf], inputs):
            return leaf
        if not any(np.may_share_memory(leaf, mine) for _, mine in owned.values()):
            return owned.setdefault(id(leaf), (leaf, copy(leaf)))[1]
        return leaf

    def run(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        sites.update(run_sites(model, data=values))
        arrays: dict[str, dict[str, Any]] = {}
        for name, site in sites.items():
            if site["type"] == "deterministic":
                if isinstance(site["value"], jax.Array | np.ndarray | np.number | int | float):
                    arrays[name] = {"value": jnp.asarray(site["value"])}
                continue
            law = site["fn"] = map_leaves(own, site["fn"])
            value = own(site["value"])
            if site["is_observed"] and not isinstance(unwrapped(law), dist.Unit):
                value = _observation(name, law, value)
            arrays[name] = {"value": jnp.asarray(value), "parameters": leaves(law, jax.Array)}
            density = _log_density(name, map_leaves(lambda leaf: leaf, law), value)
            if site["scale"] is not None:
                arrays[name]["scale"] = jnp.asarray(site["scale"], float)
                density = arrays[name]["scale"] * density
            arrays[name]["log_density"] = density
        return arrays

    with numpyro_alone():
        symbols = _free_symbols(model, opened)
        staged = stage(run, symbols, adopt=lambda array: own(array, np.array))
    for name, each in symbols.items():  # a scan hands its sites back restacked
        staged[name] |= {"value": each, "in_scan": staged[name]["value"] is not each}
    return {name: _node(name, site, staged[name]) for name, site in sites.items() if name in staged}


def _node(name: str, site: dict[str, Any], staged: dict[str, Any]) -> Node:
    frames = sorted(site["cond_indep_stack"], key=lambda frame: frame.dim)
    plates = tuple(PlateAxis(frame.name, int(frame.size), frame.dim) for frame in frames)
    if site["type"] == "deterministic":
        return Node(name, "det", staged["value"], plates=plates)
    law = filled(site["fn"], staged.pop("parameters"), jax.Array)
    kind: Kind = "observed" if site["is_observed"] else "latent"
    kind = "factor" if isinstance(unwrapped(law), dist.Unit) else kind
    return Node(name, kind, plates=plates, law=law, **staged)
