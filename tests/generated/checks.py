"""Everything that must hold for one generated model."""

import re
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import pytest

import bayesplan as bp
from bayesplan.planning import make_schedule
from bayesplan_backends.compiling import compiled
from bayesplan_backends.expressions import evaluate, stage, symbol
from bayesplan_backends.threads import serial_blas
from tests.generated import posteriors
from tests.generated.posteriors import assert_close

DRAWS = 1000
VETOES = ("failed the check against the model", "a probe measured", "it is undefined at")
"""Either keeps a wrong answer from the user, and shows that a route or a proof is at fault."""


AS_IF_LARGE = {
    "bayesplan.routes.gaussian.filters.MIN_SIZE": 1,
    "bayesplan.routes.gaussian.coordinates.WHITEN_FROM": 3,
    "bayesplan.structure.sparsity._SMALL": 1,
    "bayesplan_backends.solvers.ordering.dense_seconds": lambda size: size**3,
}
NEVER_DENSE = {"bayesplan.routes.gaussian.elimination.MAX_DENSE_ELEMENTS": 0}


def _first(values):
    return {name: x[:1] for name, x in values.items()}


def _check_claim(model, claim, points, rng):
    (node,), (name,) = claim.nodes, claim.variables
    site, position = node.split()
    formula = model.sites[site].parameters[int(position)]
    assert name not in formula.bent, f"{node} is not linear in {name}"
    line = np.multiply.outer([0.0, 1.0, -7.0], rng.normal(size=points[name].shape[1:]))
    values = {k: np.repeat(x[:1], 3, 0) for k, x in points.items()} | {name: line}
    origin, near, far = formula(np, values)
    assert_close(far, origin - 7 * (near - origin), f"{node} is not linear in {name}")


def _check_offer(model, offer, points, rng):
    sites = [model.sites[name] for name in offer.variables]
    block = set(offer.variables)
    touched = [name for name, site in model.sites.items() if block & {name, *site.reads}]
    names = {term.node for term in offer.terms}
    route = (
        "common_scale" if "normal-" in offer.method and offer.route == "gaussian" else offer.route
    )
    if route in ("gaussian", "common_scale"):
        bent = {name for each in names for p in model.sites[each].formulas for name in p.bent}
        assert not bent & block, f"{sorted(bent & block)} are certified, but are not affine"
    rest = _first(points)
    # A site may name a latent that it does not truly read; it is then a constant.
    constant = model.log_density(rest, set(touched) - names)
    expected, check_draws = getattr(posteriors, route)(
        lambda values: model.log_density(rest | values, touched) - constant, sites, rng
    )
    conditional = offer.elimination.given({k: x for k, x in rest.items() if k not in block}, 1)
    if offer.elimination.integrates:
        assert_close(conditional.log_marginal, expected, f"the {route} marginal")
    check_draws(conditional.draw(rng, DRAWS)[0])
    return route


def _check_identity(model, part, points, rng):
    """The sampler's target times the blocks' conditionals is the joint density."""
    count = len(next(iter(points.values())))
    values = {name: points[name] for name in part.sampled}
    total, drawn = part.rest(values, count), {}
    for conditional in part.given(values, count):
        block, log_conditional = conditional.draw(rng, count)
        total, drawn = total + conditional.log_marginal + log_conditional, drawn | block
    expected = model.log_density(points | drawn, {term.node for term in part.problem.terms})
    assert_close(total, expected, "the density identity")


def _check_geometry(model, reshaping, points):
    """The volume that the coordinates report is that of their map."""
    rest = _first(points)
    geometry = reshaping.geometry.near(rest)
    steps = 1e-4 * np.vstack([np.eye(geometry.size), -np.eye(geometry.size)])
    moved = {name: np.repeat(x[1:2], len(steps), 0) for name, x in points.items()}
    values, log_jacobian = geometry.values(moved, steps)
    flat = np.hstack([values[name].reshape(len(steps), -1) for name in reshaping.variables])
    slopes = np.subtract(*np.split(flat, 2)) / 2e-4
    volume = np.log(np.linalg.svd(slopes, compute_uv=False)).sum()
    assert abs(np.mean(log_jacobian) - volume) < 1e-4, "the latent Gaussian Jacobian is wrong"


def _check_traced(model, part, points, rng, compiling):
    """NUTS would see the density that NumPy does, and its gradient."""
    point = part.coordinates.unconstrain(_first(points), 1)[0]
    if reshaping := part.reshaping:
        geometry = reshaping.geometry.near(_first(points))
        part = replace(part, reshaping=replace(reshaping, geometry=geometry))
        point = np.r_[point, rng.normal(0, 0.3, geometry.size)]
    density = part.target.log_density
    both = jax.value_and_grad(lambda x: density(x[None])[0])
    if compiling:
        value, slope = map(np.asarray, compiled(both, point)(point))
    else:
        value, slope = evaluate(stage(both, symbol("point", point.shape)), {"point": point})
    step = 1e-6 * rng.normal(size=len(point))
    here, above, below = density(np.array([point, point + step, point - step]))
    assert_close(value, here, "the traced density")
    assert np.isfinite(slope).all(), "the gradient is not finite"
    if model.is_smooth:
        allowed = 1e-3 * (np.abs(slope) @ np.abs(step)) + 1e-9 * (1 + abs(here))
        assert abs(slope @ step - (above - below) / 2) < allowed, "the gradient is wrong"


def check(model, *, tracing=False, compiling=False):
    """Returns what the plan made use of: its routes, and the words of its methods."""
    with ExitStack() as stack:
        stack.enter_context(serial_blas())
        limits = AS_IF_LARGE | (NEVER_DENSE if model.strategy == "gibbs" else {})
        for name, value in limits.items() if model.is_as_if_large else ():
            stack.enter_context(mock.patch(name, value))
        return _check(model, tracing or compiling, compiling)


def _check(model, tracing, compiling):
    rng, graph, used = np.random.default_rng(model.choices), model.graph(), set()
    points = model.points(rng, 3)
    found = bp.log_joint(graph, {name: x[0] for name, x in points.items()})
    assert_close(found, model.log_density(_first(points)), "the imported density")
    if model.has_switched_bounds:
        with pytest.raises(bp.ModelError, match="bounds depend on the discrete latent"):
            make_schedule(graph, model.strategy, "auto", None)
        return {"refused: switched bounds"}
    schedule, parts = make_schedule(graph, model.strategy, "auto", None)
    vetoed = [each for each in schedule.declined if any(v in each.reason for v in VETOES)]
    assert not vetoed, f"the planner had to drop a route: {vetoed}"
    for claim in schedule.claims:
        used.add("claim upheld" if claim.holds else "claim rejected")
        if claim.holds:
            _check_claim(model, claim, points, rng)
    for part in parts:
        for offer in part.offers:
            used.add(route := _check_offer(model, offer, points, rng))
            if route != "discrete":
                words = (each for each in offer.method.split(", ") if not re.search(r"\d", each))
                used.update(f"{route}: {each}" for each in words)
        if integrates := all(offer.elimination.integrates for offer in part.offers):
            _check_identity(model, part, points, rng)
        if part.reshaping:
            _check_geometry(model, part.reshaping, points)
            used.add("latent")
        if tracing and integrates and part.dimension and not part.stepped:
            _check_traced(model, part, points, rng, compiling)
            used.add("gradient, compiled" if compiling else "gradient")
        used |= {"stepped"} if part.stepped else set()
        used |= {"several routes in one part"} if len(part.offers) > 1 else set()
    return used | {f"refused: {schedule.refusal.premise}"} if schedule.refusal is not None else used
