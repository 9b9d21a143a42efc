"""Checking fitted models, calibrating the inference, and comparing fits."""

from .calibration import Calibration, calibrate
from .checking import Checks, check
from .comparison import Comparison, compare

__all__ = ["Calibration", "Checks", "Comparison", "calibrate", "check", "compare"]
