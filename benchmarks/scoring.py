"""Diagnostics of one run's draws, by ArviZ, so that no engine marks its own work."""

from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.records import Run

CHUNK = 256  # elements at a time: ranking copies its input several times
AXES = {"chain_axis": 0, "draw_axis": 1}


def scored(run: Run, draws: dict[str, np.ndarray]) -> Run:
    """Add the worst bulk ESS and R-hat, and the moments, of the continuous latents."""
    ess, rhat, moments = [], [], {}
    for name, values in draws.items():
        if not np.issubdtype(values.dtype, np.floating):
            continue
        flat = values.reshape(*values.shape[:2], -1)
        moments[name] = np.zeros((4, flat.shape[-1]))
        for start in range(0, flat.shape[-1], CHUNK):
            chunk, out = flat[..., start : start + CHUNK], moments[name][:, start : start + CHUNK]
            if not np.isfinite(chunk).all():
                return replace(run, failure=f"{name} not finite")
            out[:2] = chunk.mean(axis=(0, 1)), chunk.std(axis=(0, 1))
            varies = out[1] > 1e-12  # a Cholesky factor has fixed entries
            if varies.any():
                chunk = chunk[..., varies]
                ess.append(array_stats.ess(chunk, method="bulk", **AXES).min())
                rhat.append(array_stats.rhat(chunk, **AXES).max())
                out[2:, varies] = [
                    array_stats.mcse(chunk, method=m, **AXES) for m in ("mean", "sd")
                ]
    if not ess:
        return replace(run, failure="nothing varies")
    return replace(run, ess=float(np.min(ess)), rhat=float(np.max(rhat)), moments=moments)
