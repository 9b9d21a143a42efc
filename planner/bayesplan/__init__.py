"""Plan a Bayesian fit: solve exactly what can be proved, and sample the rest.

Importing this package turns on JAX's float64.
"""

from bayesplan_backends.archive import UnreadableFile

from .checks import calibrate, check, compare
from .errors import ConvergenceError, Interrupted, ModelError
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
from .streams import Information, compress
from .tasks import (
    EvidenceTask,
    Plan,
    PointEstimateTask,
    PosteriorTask,
    PredictiveTask,
    Result,
    SimulationTask,
    compile,
    load,
    reweight,
)

__all__ = [
    "ConvergenceError",
    "EvidenceTask",
    "Graph",
    "Information",
    "Interrupted",
    "ModelError",
    "Plan",
    "PointEstimateTask",
    "PosteriorTask",
    "PredictiveTask",
    "Refusal",
    "Result",
    "SimulationTask",
    "UnreadableFile",
    "audit",
    "calibrate",
    "check",
    "compare",
    "compile",
    "compress",
    "const",
    "det",
    "from_numpyro",
    "joint_prior",
    "load",
    "log_joint",
    "observe",
    "plate",
    "reweight",
    "sample",
    "to_numpyro",
    "trace",
]
