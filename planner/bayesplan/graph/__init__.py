"""Models as immutable graphs, from either front end."""

from .charts import Coordinates, Values
from .density import Density, Term, log_joint
from .nodes import Graph, Node
from .numpyro_bridge import from_numpyro, to_numpyro
from .tracer import const, det, joint_prior, observe, plate, sample, trace

__all__ = [
    "Coordinates",
    "Density",
    "Graph",
    "Node",
    "Term",
    "Values",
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
