"""From a graph to a schedule and the parts that carry it out."""

from .aim import Aim
from .parts import Part
from .planner import make_schedule
from .schedule import Refusal, Refused, Schedule, Strategy

__all__ = ["Aim", "Part", "Refusal", "Refused", "Schedule", "Strategy", "make_schedule"]
