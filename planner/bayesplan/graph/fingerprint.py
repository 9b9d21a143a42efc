"""Hashes that tell one model, and one data set, from another in any process."""

import hashlib
import re
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from bayesplan_backends.expressions import Expr, operations, value_of

from .laws import leaves
from .lineage import expressions_of
from .missing import counted
from .nodes import Graph

_ADDRESS = re.compile(r" at 0x[0-9a-f]+|0x[0-9a-f]{8,}")


_known: WeakKeyDictionary[Graph, tuple[str, str]] = WeakKeyDictionary()


def fingerprints(graph: Graph) -> tuple[str, str]:
    """Of the program with its scalar constants, and of its constant arrays."""
    if graph not in _known:
        _known[graph] = _hashed(graph)
    return _known[graph]


def _hashed(graph: Graph) -> tuple[str, str]:
    model, data = hashlib.sha256(), hashlib.sha256()
    sites = [node for node in graph.nodes.values() if node.kind != "const"]
    outputs = [expr for node in sites for expr in expressions_of(node)]
    number: dict[Expr, int] = {}

    # A density need not read its bounds: a flat one is the same on any support.
    laws = [node.law for node in sites if node.kind == "latent"]
    outputs += leaves(laws)
    model.update(repr(leaves(laws, (int, float))).encode())

    def label(expr: Expr) -> int:
        if expr not in number:
            number[expr] = len(number)
            model.update(f"{expr.name} {expr.shape} {expr.dtype}".encode())
            if expr.op is None and isinstance(expr.cached, np.ndarray):
                (data if expr.shape else model).update(np.ascontiguousarray(expr.cached).data)
        return number[expr]

    for op in operations(outputs, lambda expr: False):
        params = {key: value for key, value in op.params.items() if "fun" not in key}
        text = f"{op.name} {[label(e) for e in (*op.args, *op.outputs)]} {sorted(params.items())}"
        model.update(_ADDRESS.sub("", text).encode())
    model.update(repr([(n.name, n.kind, label(e)) for n, e in zip(sites, outputs)]).encode())
    return model.hexdigest()[:16], data.hexdigest()[:16]


def in_name_order(names: Iterable[str]) -> list[str]:
    """With y2 before y10, so that a Python loop lines up with an array."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))


def observations_fingerprint(graph: Graph) -> str:
    """Of the observed values that count, and of their weights."""
    digest = hashlib.sha256()
    for node in (graph[name] for name in in_name_order(graph.names("observed"))):
        if node.value.is_constant:
            digest.update((value_of(node.value)[counted(node)] + 0.0).data)
        if node.scale is not None and node.scale.is_constant and (value_of(node.scale) != 1).any():
            digest.update(value_of(node.scale).tobytes())
    return digest.hexdigest()[:16]
