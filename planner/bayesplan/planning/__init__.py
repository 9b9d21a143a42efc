"""From a graph to a schedule and the parts that carry it out."""

from .parts import Part
from .planner import make_schedule
from .schedule import Refusal, Schedule, Strategy

__all__ = ["Part", "Refusal", "Schedule", "Strategy", "make_schedule"]
