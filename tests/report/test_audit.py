import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import arviz
import matplotlib
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample
from rich.console import Console

import bayesplan as bp
from tests.oracles import answered, fitted

matplotlib.use("Agg")
ROOT = Path(__file__).parents[2]
NAME = "[bold red]größe[/]<script>$x^$\x1b[2J"


def model():
    scale = sample("scale", dist.HalfNormal())
    sample("y", dist.Normal(sample(NAME, dist.Normal(0, scale).expand([900])).sum()), obs=1.0)


@pytest.fixture(scope="module")
def result():
    return fitted(model, draws=100)


def audited(subject):
    console = Console(file=io.StringIO(), width=200)
    bp.audit(subject, console)
    return console.file.getvalue()


def titles(text):
    return [section.split()[0] for section in re.split(r"\n\n(?=[A-Z])", text)]


def test_an_audit_is_short_starts_with_the_verdict_and_keeps_names_as_text(result):
    text = audited(result)
    assert text.splitlines()[:2] == ["Verdict", "Converged: 4 x 100 draws."]
    assert titles(text) == [
        "Verdict",
        "Model",
        "Plan",
        "Certificates",
        "Run",
        "Chains",
        "Posterior",
        "Next",
    ]
    assert len(text.splitlines()) < 80
    assert max(map(len, text.splitlines())) <= 80
    assert "[bold red]größe[/]<script>" in text
    assert "\x1b" not in text
    assert "and 896 more" in text


def test_plans_refusals_and_every_kind_of_result_can_be_audited(result):
    assert "affine in the block: holds" in " ".join(audited(result.plan).split())
    assert "Refused: no_latents" in audited(bp.compile(bp.from_numpyro(lambda: None)).run())
    for task, verdict in [
        (bp.EvidenceTask(), "Log evidence -"),
        (bp.PointEstimateTask(draws=100), "Estimates: within"),
        (bp.PredictiveTask(posterior=result), "Converged: 4 x 100"),
        (bp.SimulationTask(draws=10), "Exact: 4 x 10"),
    ]:
        assert audited(answered(task, result.graph)).splitlines()[1].startswith(verdict)


def test_a_failed_check_reaches_the_verdict_and_the_next_steps():
    result = fitted(
        lambda: sample("y", dist.Normal(sample("x", dist.Normal())), obs=np.full(3, 9.0))
    )
    bp.check(result, "prior_predictive")
    text = audited(result)
    assert "Checks failed: prior predictive." in text.splitlines()[1]
    assert "priors hardly allow" in text.split("Next")[1]


def test_an_audit_exports_to_text_json_and_one_html_file(result, tmp_path):
    class Page(HTMLParser):
        tags, text = frozenset(), ""

        def handle_starttag(self, tag, attributes):
            self.tags |= {tag}

        def handle_data(self, data):
            self.text += data

    for suffix in ("txt", "json", "html"):
        bp.audit(result, to=tmp_path / f"audit.{suffix}")
    text, content, html = (
        (tmp_path / f"audit.{x}").read_text("utf-8") for x in ("txt", "json", "html")
    )
    assert text.split() == audited(result).split()
    content = json.loads(content, parse_constant=pytest.fail)
    assert content["summary"][f"{NAME}[0]"] == result.summary(each=4)[f"{NAME}[0]"]
    (page := Page()).feed(html)
    assert page.tags == {"html", "meta", "title", "body", "pre", "span"}
    assert page.text.split()[2:] == text.split()
    with pytest.raises(ValueError, match="ends in"):
        bp.audit(result, to=tmp_path / "audit.pdf")


def test_a_plot_colours_each_latent_by_its_route(result):
    axes = result.plan.plot()
    axes.figure.canvas.draw()
    boxes = {t.get_text().split()[0]: t.get_bbox_patch() for t in axes.texts if t.get_text()}
    legend = axes.get_legend()
    keys = {t.get_text(): p.get_facecolor() for t, p in zip(legend.texts, legend.get_patches())}
    assert boxes["scale"].get_facecolor() == keys["sampled"]
    assert boxes["[bold"].get_facecolor() == keys["gaussian"] != keys["sampled"]


def test_arviz_gets_dimensions_labels_data_and_a_log_likelihood_that_loo_takes():
    def grouped(group, y):
        with numpyro.plate("county", 2):
            level = sample("level", dist.Normal(0.0, 2.0))
        with numpyro.plate("row", len(y)):
            sample("y", dist.Normal(level[group], 1.0).mask(~np.isnan(y)), obs=y)

    y = np.random.default_rng(0).normal(size=12)
    for values in (y, np.r_[np.nan, y[1:]]):
        result = fitted(grouped, pd.Categorical(list("ab") * 6), values)
        data = result.to_arviz()
        assert data.posterior["level"].dims == ("chain", "draw", "county")
        assert np.array_equal(
            data.posterior["level"].sel(county="b"), result.draws["level"][..., 1]
        )
        np.testing.assert_array_equal(data.observed_data["y"], values)
        found = arviz.loo(data)
        elpd = found.elpd if hasattr(found, "elpd") else found.elpd_loo
        assert elpd == pytest.approx(bp.check(result, "loo")["loo"].figures["elpd"], abs=0.01)
    predicted = answered(bp.PredictiveTask(posterior=result), result.graph).to_arviz()
    assert predicted.posterior_predictive["y"].dims == ("chain", "draw", "row")
    assert fitted(model, draws=9).to_arviz("scale").sample_stats["lp"].shape == (4, 9)


def test_every_refusal_premise_has_a_test_and_a_line_in_the_docs():
    def text_of(pattern):
        return "".join(path.read_text("utf-8") for path in ROOT.glob(pattern))

    premises = set(re.findall(r'(?:Refused\(\s*|premise=)"(\w+)"', text_of("planner/**/*.py")))
    docs, tests = (ROOT / "docs/tasks.md").read_text("utf-8"), text_of("tests/**/*.py")
    assert len(premises) > 10
    assert not [each for each in premises if f"| `{each}` |" not in docs or each not in tests]
