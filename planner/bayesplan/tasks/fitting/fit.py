"""Which sampler runs a part, and the draws of all its latents that come of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesplan_backends.threads import Workers

from ...graph import Values
from ...planning import Part
from ...planning.schedule import GAUSSIAN_APPROXIMATIONS
from ...planning.table import listed
from .approximating import Approximation, gaussian, gaussian_draws, nested_laplace
from .by_independence import by_independence
from .by_kernel import attempts, launch_from
from .convergence import Convergence, Outcome
from .drawing import draw_back, located
from .recheck import inaccuracy
from .session import Session
from .starts import Survey, rigid_form, survey
from .symmetry import label_switching, twins


class Fit(NamedTuple):
    draws: Values
    stats: dict[str, np.ndarray]
    convergence: Convergence | None = None
    """None where no chain was run."""
    approximation: Approximation | None = None


def _badness(outcome: Outcome) -> float:
    verdict = outcome.verdict
    return verdict.shortfall + verdict.divergences / verdict.transitions * 1000


def _non_centred_attempts(part: Part, session: Session) -> Iterator[Outcome]:
    part, found = survey(part, session)
    yield from attempts(part, launch_from(part, found, session), session)


def _by_kernel(part: Part, found: Survey, session: Session) -> Outcome:
    """Of two parameterisations the likelier or cheaper goes first; the other if it struggles."""
    launch = launch_from(part, found, session)
    runs = [attempts(part, launch, session)]
    if part.style != "gibbs" and (straight := part.non_centring()):
        runs.insert(0 if launch.misfit == math.inf else 1, _non_centred_attempts(straight, session))
    elif part.style != "gibbs" and (rigid := rigid_form(part, found, session)):
        runs.insert(0, attempts(rigid, launch, session))
    run, outcome = runs[0], next(runs[0])
    struggling = outcome.verdict.diverged or outcome.verdict.shortfall > 3
    if len(runs) > 1 and struggling and session.seconds_left > 0:
        faults = " and ".join(outcome.verdict.faults)
        session.events.append(f"Tried both parameterisations, as {faults}.")
        run, outcome = min((run, outcome), (runs[1], next(runs[1])), key=lambda x: _badness(x[1]))
    while outcome.verdict.faults and (later := next(run, None)):
        outcome = later
    if placed := outcome.part.non_centred:
        session.events.append(f"The draws come from non-centred {listed(placed.variables)}.")
    if outcome.part.rigid:
        session.events.append("One factorisation, rescaled, gave the coordinates at every point.")
    return outcome


def _chains(part: Part, session: Session) -> Outcome:
    part, found = survey(part, session)
    if twins(found.modes) > 1:
        session.warnings.append(label_switching(part, found.modes))
    if session.start is not None and not found.modes:
        session.events.append(
            f"No {session.start} start exists for this part: it has no smooth marginal."
        )
    elif session.start is not None and part.reshaping:
        session.events.append("The chains start from the reparameterisation's own Laplace fit.")
    elif session.start is not None:
        found = found._replace(modes=[gaussian(part, found, session.start, session)])
    # With only some of the modes in hand, the independence sampler would not know.
    elif (
        part.tries_independence
        and found.complete
        and (outcome := by_independence(part, found, session))
    ):
        return outcome
    return _by_kernel(part, found, session)


def _completed(part: Part, points: np.ndarray, blocks: Values, session: Session) -> Values:
    with session.phase("blocks"):
        return located(part, points, session) | (blocks or draw_back(part, points, session))


def _from_chains(outcome: Outcome, session: Session) -> Fit:
    part, chains, verdict, _ = outcome

    def requested(arrays: Values) -> Values:
        kept = slice(None, None, session.judged_draws // session.draws)
        return {name: array[:, kept][:, : session.draws] for name, array in arrays.items()}

    points = requested({"": chains.points})[""]
    blocks = requested({k: array for k, array in chains.blocks.items() if session.keeps(k)})
    return Fit(_completed(part, points, blocks, session), requested(chains.stats), verdict)


def salvaged(session: Session) -> Fit:
    """What the latest chains had drawn when the run was interrupted. The session shrinks to it."""
    assert session.latest is not None
    (part, chains), session.workers = session.latest, Workers()
    session.chains, session.draws = len(chains.points), min(chains.points.shape[1], session.draws)
    kept = (k for k in chains.blocks if session.keeps(k))
    blocks = {name: chains.blocks[name][:, : session.draws] for name in kept}
    return Fit(_completed(part, chains.points[:, : session.draws], blocks, session), {})


def fit(part: Part, session: Session) -> Fit:
    if not part.dimension:
        return Fit(_completed(part, np.zeros((session.chains, session.draws, 0)), {}, session), {})
    if part.sampler in GAUSSIAN_APPROXIMATIONS:
        part, points, approximation = gaussian_draws(*survey(part, session), session)
        return Fit(_completed(part, points, {}, session), {}, None, approximation)
    if part.sampler == "nested_laplace" and part.reshaping:
        part, points, approximation = nested_laplace(*survey(part, session), session)
        return Fit(_completed(part, points, {}, session), {}, None, approximation)
    if part.sampler == "nested_laplace":
        session.events.append("Found no latent Gaussian block to approximate, so sampled exactly.")
        part = replace(part, sampler="auto")
    return _from_chains(sampled(part, session), session)


def sampled(part: Part, session: Session, *, may_refit: bool = True) -> Outcome:
    """Chains of the latents that no route takes, with the routes checked where those went."""
    outcome = _chains(part, session)
    with session.phase("diagnostics"):
        lapse = None if outcome.verdict.faults else inaccuracy(outcome)
    if lapse is None:
        return outcome
    part = replace(outcome.part.near(lapse.point), non_centred=None, rigid=None)
    if may_refit and part.offers != outcome.part.offers:
        session.events.append(f"{lapse.description} It was centred there and run again.")
        return sampled(part, session, may_refit=False)
    session.events.append(f"{lapse.description} It was dropped, and its latents were sampled.")
    return sampled(part.unsolved(), session)
