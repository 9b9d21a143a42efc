"""The only place that knows how JAX versions differ, or how a primitive holds its body."""

from typing import Any

from .expr import Expr, Op

CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"}
"""Primitives that only call a jaxpr, and the parameter that holds it."""


def opened(jaxpr: Any) -> tuple[Any, list[Any]]:
    """A jaxpr and the values of its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), list(getattr(jaxpr, "consts", ()))


def scan_layout(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's arguments are loop constants, and how many are carried."""
    if "ft_in" in params:
        constants, carried, _ = params["ft_in"].unpack()
        return len(constants), len(carried)
    return params["num_consts"], params["num_carry"]


def primal_call(op: Op) -> tuple[Any, tuple[Expr, ...]] | None:
    """The jaxpr that gives the values of an operation with its own derivative, and its inputs."""
    if op.name in ("custom_jvp_call", "custom_vjp_call"):
        return op.params["call_jaxpr"], op.args
    if op.name == "custom_linear_solve":
        lengths = op.params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        inputs = op.args[start : start + lengths.solve] + op.args[sum(lengths) :]
        return op.params["jaxprs"].solve, inputs
    return None
