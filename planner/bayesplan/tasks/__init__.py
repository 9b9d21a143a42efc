"""Questions put to a model, and their answers."""

from .evidence import EvidenceTask
from .loading import load
from .plan import Plan, compile
from .point_estimate import PointEstimateTask
from .posterior import PosteriorTask
from .predictive import PredictiveTask
from .result import Result
from .reweighting import reweight
from .simulation import SimulationTask

__all__ = [
    "EvidenceTask",
    "Plan",
    "PointEstimateTask",
    "PosteriorTask",
    "PredictiveTask",
    "Result",
    "SimulationTask",
    "compile",
    "load",
    "reweight",
]
