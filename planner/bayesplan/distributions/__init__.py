"""The laws that NumPyro lacks, and summaries of any law."""

from .censoring import censored
from .choice import Choice
from .complex_normal import ComplexNormal
from .fisher import fisher_information, jeffreys
from .half_student_t import HalfStudentT
from .parameterisations import gamma_mean_sd
from .summaries import cdf, mean, quantile, variance
from .truncation import truncated
from .zeros import hurdle, zero_inflated

__all__ = [
    "Choice",
    "ComplexNormal",
    "HalfStudentT",
    "cdf",
    "censored",
    "fisher_information",
    "gamma_mean_sd",
    "hurdle",
    "jeffreys",
    "mean",
    "quantile",
    "truncated",
    "variance",
    "zero_inflated",
]
