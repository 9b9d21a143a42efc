"""Keeps the normal equations accurate on offset and collinear data, and spots improper blocks."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesplan_backends.arrays import Array

from ...errors import ModelError
from ...graph import Values
from ...graph.charts import element_name
from ..contract import Conditional, Noise, Step
from .anchored import Anchor, anchored_seconds
from .elimination import EPSILON, Direct, integrated
from .frame import Frame
from .layout import Layout
from .residuals import whitened_rows
from .standardised import Standardised
from .systems import Plain

TOLERANCE = 1e-7
"""The rounding error, in log density, above which a better frame is sought."""
MAX_TURNED = 200


def _orthogonalising(layout: Layout, jacobian: sparse.csc_array, frame: Frame) -> Frame:
    """The frame in which the fullest columns are orthonormal, by QR."""
    counts = np.diff(jacobian.indptr) * ~layout.is_dense
    fullest = np.argsort(-counts, kind="stable")[:MAX_TURNED]
    floor = 0 if len(counts) <= MAX_TURNED else counts.max() / 4
    columns = np.sort(fullest[counts[fullest] > floor])
    tall = jacobian[:, columns].toarray()
    if not 0 < len(columns) <= len(tall):
        return frame
    upper = np.linalg.qr(tall, mode="r")
    if not np.linalg.cond(upper / np.linalg.norm(tall, axis=0)) < 1e13:
        return frame
    return replace(
        frame, columns=columns, turn=scipy.linalg.solve_triangular(upper, np.eye(len(upper)))
    )


def _refuse_improper(layout: Layout, jacobian: sparse.csc_array) -> None:
    """Inverse iteration finds the flattest direction; J itself says whether it is truly flat."""
    norms = np.sqrt(jacobian.power(2).sum(axis=0))
    unit = jacobian @ sparse.diags_array(1 / np.where(norms > 0, norms, 1))
    shifted = splu(sparse.csc_array(unit.T @ unit + 1e-11 * sparse.eye_array(len(norms))))
    direction = np.random.default_rng(0).standard_normal(len(norms))
    for _ in range(6):
        direction = shifted.solve(direction)
        direction /= np.abs(direction).max()
    if np.linalg.norm(unit @ direction) > 1e-11 * np.linalg.norm(direction):
        return
    involved = np.flatnonzero(np.abs(direction) > 1e-3)
    steps = (direction / np.where(norms > 0, norms, 1))[involved]
    shapes = {name: free.shape for name, free in layout.chart.free.items()}
    names = [element_name(shapes, position) for position in involved[:6]]
    text = " ".join(f"{step / steps[0]:+.3g} {name}" for step, name in zip(steps, names))
    raise ModelError(
        f"the posterior is improper: neither prior nor data constrains the direction {text}"
        f"{' ...' * (len(involved) > 6)}. Drop a redundant column or give it a proper prior.",
        list(shapes)[layout.groups[involved[0]]],
    )


def _errors(direct: Direct, rest: Values) -> tuple[np.ndarray, float, float]:
    """The conditional mean, and the rounding errors from offsets and from collinearity."""
    solution, _ = direct.solve(rest, 1)
    white = np.random.default_rng(0).standard_normal(solution.mean.shape)
    inflation = (solution.diagonal * solution.factor.draw(white) ** 2).sum()
    mean = solution.in_block(solution.mean)
    return mean[:, 0], float(solution.rounding[0]), EPSILON * float(inflation)


class Conditioned:
    """A direct elimination, reframed where that is needed."""

    integrates = True

    def __init__(self, direct: Direct) -> None:
        self.direct, self.reads, self.method = direct, direct.layout.reads, direct.solver.name
        self.seconds, self.elements = direct.seconds, direct.elements

    def given(self, rest: Values, batch: int) -> Conditional:
        return integrated(self.direct.layout, rest, *self.direct.solve(rest, batch))

    @cached_property
    def _system(self) -> Plain:
        return Plain(self.direct.layout)

    @property
    def reuse_seconds(self) -> float:
        return anchored_seconds(self.direct)

    def anchor(self, rest: Values) -> Anchor:
        return Anchor(self.direct, self._system, rest)

    def step(self, rest: Values) -> Step:
        def draw(rest: Values, noise: Noise) -> Array:
            return self.direct.solve(rest, 1)[0].draw(noise, 1)[0].T

        layout = self.direct.layout
        return Standardised(layout, self._system, draw, _errors(self.direct, rest)[0][None])

    def near(self, rest: Values) -> "Conditioned":
        direct, layout = self.direct, self.direct.layout
        point = {name: rest[name][0] for name in self.reads}
        frame = replace(direct.frame or Frame(np.zeros(layout.size), point), point=point)
        mean, offset, collinear = _errors(direct, rest)
        if not collinear < TOLERANCE and (rows := whitened_rows(layout, point)) is not None:
            jacobian = rows[:, :-1]
            frame = _orthogonalising(layout, jacobian, frame)
            direct = Direct(layout, frame)
            mean, offset, collinear = _errors(direct, rest)
            if not collinear < 1e-3:
                _refuse_improper(layout, jacobian)
        for _ in range(2):  # the second pass mends the digits that the first solve lost
            if offset > TOLERANCE:
                direct = Direct(layout, replace(frame, centre=mean))
                mean, offset, _ = _errors(direct, rest)
        return self if direct is self.direct else Conditioned(direct)
