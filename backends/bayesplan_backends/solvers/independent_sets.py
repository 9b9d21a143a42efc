"""Sets of variables that share no link, and so can be eliminated in one vectorised step."""

import numpy as np


def independent_set(
    a: np.ndarray, b: np.ndarray, allowed: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """A mask of allowed variables, cheapest first, no two joined by a link (a[k], b[k]).

    Luby's algorithm: take every variable that ranks before its neighbours, and repeat. Ties go to
    odd positions first, which halves a chain and keeps it regular.
    """
    position = np.arange(1, len(cost) + 1)
    scrambled = position * 2654435761 % 2**32
    rank = np.empty_like(position)
    rank[np.lexsort((scrambled, position & -position, cost))] = position
    chosen, free = np.zeros(len(cost), bool), allowed.copy()
    for _ in range(12):
        live = free[a] & free[b] & (a != b)
        a, b = a[live], b[live]
        winners = free.copy()
        winners[np.where(rank[a] > rank[b], a, b)] = False
        chosen |= winners
        free &= ~winners
        free[a[winners[b]]] = free[b[winners[a]]] = False
        if not free.any():
            break
    return chosen
