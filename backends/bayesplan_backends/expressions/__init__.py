"""Jaxprs as a graph of expressions that can be sliced, rewritten and run without compiling."""

from .cost import seconds, widest
from .expr import Expr, Op, constant, operations, symbol
from .host import rearranged, value_of
from .host_rules import IS_ELEMENTWISE, matmul_layout
from .indexing import positions
from .inlining import inline, primal
from .program import Program, evaluate
from .scans import Body
from .staging import rewrite, stage, substitute

__all__ = [
    "IS_ELEMENTWISE",
    "Body",
    "Expr",
    "Op",
    "Program",
    "constant",
    "evaluate",
    "inline",
    "matmul_layout",
    "operations",
    "positions",
    "primal",
    "rearranged",
    "rewrite",
    "seconds",
    "stage",
    "substitute",
    "symbol",
    "value_of",
    "widest",
]
