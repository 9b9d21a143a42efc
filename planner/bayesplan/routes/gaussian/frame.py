"""An origin and a basis for the block, chosen so that sums of squares lose no digits."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from bayesplan_backends.arrays import Array, SparseMap, relabel
from bayesplan_backends.expressions import Expr, evaluate, stage

from ...structure import forms
from ...structure.coefficients import ONE
from ...structure.forms import OFFSET, Form, Piece


@dataclass(frozen=True)
class Frame:
    """x = centre + T u, where T is `turn` on some columns and the identity on the others."""

    centre: np.ndarray
    point: dict[str, np.ndarray]
    """The latents outside the block, at which the centre fits best."""
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    turn: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.turn)[1])

    def to_block(self, u: Array) -> Array:
        """For (size, batch) arrays."""
        if len(self.columns):
            size = len(self.centre)
            place = SparseMap.summing(self.columns, size)
            u = u * ~np.isin(np.arange(size), self.columns)[:, None] + place @ (
                self.turn @ u[self.columns]
            )
        return self.centre[:, None] + u

    def applied(self, form: Form) -> Form:
        """The form in terms of u, its offset a small residual plus terms that vanish at `point`."""
        if not form:
            return form
        pieces: Form = []
        residual = np.zeros(form[0].matrix.shape[0])
        for piece in form:
            at_centre = np.append(self.centre, 1.0)[piece.column]
            atoms, label = relabel(piece.atom, piece.source.size)
            shape = len(label), len(atoms)
            by_atom = piece.matrix @ sparse.csr_array(
                (at_centre, (np.arange(len(label)), label)), shape
            )
            reference = evaluate(piece.source, self.point)
            residual += by_atom @ reference[atoms]
            if not piece.source.is_constant:
                moved: Expr = stage(lambda source, fixed=reference: source - fixed, piece.source)
                pieces.append(
                    Piece(forms.tidied(by_atom), moved, atoms, np.full(len(atoms), OFFSET))
                )
            turned = np.isin(piece.column, self.columns)
            pieces.append(piece.features(np.flatnonzero(~turned & (piece.column != OFFSET))))
            for atom in np.unique(piece.atom[turned]):
                part = piece.features(np.flatnonzero(turned & (piece.atom == atom)))
                matrix = part.matrix @ self.turn[np.searchsorted(self.columns, part.column)]
                pieces.append(
                    Piece(matrix, piece.source, np.full(len(self.columns), atom), self.columns)
                )
        pieces.append(Piece(residual[:, None], ONE, np.zeros(1, int), np.full(1, OFFSET)))
        return _merged([piece for piece in pieces if len(piece.column)], self.columns)


def _merged(form: Form, columns: np.ndarray) -> Form:
    """Turned pieces with the same atom nearly cancel, so they are added before any squaring."""
    merged: dict[object, Piece] = {}
    for k, piece in enumerate(form):
        key = (piece.source, piece.atom[0]) if piece.column is columns else k
        if key in merged:
            piece = piece._replace(matrix=piece.matrix + merged[key].matrix)
        merged[key] = piece
    return list(merged.values())
