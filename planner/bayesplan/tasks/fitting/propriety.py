"""A flat prior that the data do not rein in: the posterior cannot be normalised."""

import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.samplers.modes import Mode

from ...errors import ModelError
from ...graph.laws import unwrapped
from ...planning import Part
from .session import Session

_REACHES = np.array([12.0, 25.0, 100.0, 1e4, 1e9])
_MOST_RAYS = 200


def refuse_improper(part: Part, mode: Mode, session: Session) -> None:
    """Follows rays out along the flat coordinates; a proper density falls along every one."""
    graph, charts = part.problem.graph, part.coordinates.charts
    owners = [name for name, each in charts.items() for _ in range(each.free.size)]
    flat = [
        k
        for k, name in enumerate(owners)
        if isinstance(unwrapped(graph[name].law), dist.ImproperUniform)
    ]
    if not (flat := flat[:_MOST_RAYS]):
        return
    rays = np.zeros((2 * len(flat) + 1, part.dimension))
    rays[np.arange(len(flat)), flat], rays[len(flat) + np.arange(len(flat)), flat] = 1, -1
    rays[-1, flat] = mode.point[flat] / (np.abs(mode.point[flat]).max() or 1)  # as in separation
    origin = mode.point
    for ray in rays[rays.any(axis=1)]:
        heights = part.target.at(origin + np.outer(_REACHES, ray), session.workers)
        heights = heights[np.isfinite(heights)]  # far enough out, everything overflows
        overflowed = len(heights) < 2 and np.abs(origin[ray != 0]).max() > 300 and ray @ origin > 0
        level = (
            len(heights) >= 2
            and heights[0] > mode.log_density - 8
            and np.diff(heights).min() > -0.01
        )
        if level or overflowed:
            position = int(np.abs(ray).argmax())
            way = f"{part.element(position)} {'rises' if ray[position] > 0 else 'falls'}"
            raise ModelError(
                f"the posterior is improper: its density does not fall off as {way} without limit."
                " Give it a proper prior.",
                owners[position],
            )
