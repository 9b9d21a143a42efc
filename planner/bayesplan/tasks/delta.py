"""The delta method: a node linearised about an approximation's centre."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesplan_backends.expressions import Expr, Program

from .fitting.approximating import DELTA_STEP, Approximation


def delta_method(
    expr: Expr, approximations: Sequence[Approximation], draws: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    program = Program(expr)
    for each in approximations:
        if each.mode and each.axes and expr.symbols <= each.mode.keys():
            count = len(next(iter(each.axes.values())))
            up, down = np.split(program(each.axes, count), 2)
            return program.at(each.mode), np.sqrt(
                (((up - down) / (2 * DELTA_STEP)) ** 2).sum(axis=0)
            )
    # Latents that were solved exactly have no axes, but their draws give their covariance.
    pooled = {name: draws[name].reshape(-1, *draws[name].shape[2:]) for name in expr.symbols}
    centre = {name: values.mean(axis=0) for name, values in pooled.items()}
    nudged = {name: centre[name] + DELTA_STEP * (pooled[name] - centre[name]) for name in pooled}
    count = max(map(len, pooled.values()), default=1)
    return program.at(centre), program(nudged, count).std(axis=0) / DELTA_STEP
