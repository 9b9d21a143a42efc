"""A block's energy as a sum of squares, for the work that normal equations would spoil."""

import numpy as np
from scipy import sparse

from bayesplan_backends.expressions import evaluate

from ...structure import forms
from . import dense_rows
from .layout import Layout


def whitened_rows(layout: Layout, point: dict[str, np.ndarray]) -> sparse.csc_array | None:
    """[J r] at one point, where the energy is |J x + r|^2 / 2 and terms of degree one."""
    size, blocks = layout.size, []
    origin = {k: v[0] for k, v in layout.unflattened(np.zeros((size, 1))).items()}
    for left, right, (source, index, factor) in layout.sparse:
        weights = factor * evaluate(source, point)[index]
        if left is not right or weights.min(initial=0) < 0:
            if len(forms.columns_of([left])) and len(forms.columns_of([right])):
                return None
            continue
        total = sparse.csr_array((len(weights), size + 1))
        for piece in left:
            atoms = evaluate(piece.source, point)[piece.atom]
            placed = forms.one_a_row(atoms, piece.column % (size + 1), size + 1)
            total += sparse.csr_array(piece.matrix) @ placed
        blocks.append(forms.rescaled(total, np.sqrt(weights)))
    for product in layout.dense:
        weights = evaluate(dense_rows.weights(product), point)
        if not product.is_square or weights.min() < 0:
            return None
        narrow = evaluate(dense_rows.linearised(product.left, layout.wide, {}), point | origin)
        wide = np.append(np.flatnonzero(layout.is_dense), size)
        widen = forms.one_a_row(np.ones(len(wide)), wide, size + 1)
        blocks.append(sparse.csr_array(np.column_stack(narrow) * np.sqrt(weights)[:, None]) @ widen)
    return sparse.vstack([sparse.csr_array((1, size + 1)), *blocks], format="csc")
