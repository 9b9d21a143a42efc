"""Plan a Bayesian fit: solve exactly what can be proved, and sample the rest.

Importing this package turns on JAX's float64.
"""

from .errors import ConvergenceError, ModelError
from .graph import (
    Graph,
    const,
    det,
    from_numpyro,
    joint_prior,
    log_joint,
    observe,
    plate,
    sample,
    to_numpyro,
    trace,
)
from .planning import Refusal
from .report import audit
from .tasks import Plan, PosteriorTask, Result, compile

__all__ = [
    "ConvergenceError",
    "Graph",
    "ModelError",
    "Plan",
    "PosteriorTask",
    "Refusal",
    "Result",
    "audit",
    "compile",
    "const",
    "det",
    "from_numpyro",
    "joint_prior",
    "log_joint",
    "observe",
    "plate",
    "sample",
    "to_numpyro",
    "trace",
]
