import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample

import bayesplan as bp
from bayesplan.tasks import saving
from tests.oracles import answered, fitted

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAME = "../größe/<b>[red]"


def model(y=(1.0, 2.0, 0.5)):
    x = sample(NAME, dist.Normal(0.0, sample("scale", dist.HalfNormal())))
    sample("y", dist.Normal(numpyro.deterministic("twice", 2 * x), 1.0), obs=np.array(y))


@pytest.fixture(scope="module")
def fit():
    result = fitted(model, draws=100)
    bp.check(result, "loo")
    return result


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit")
    return tmp_path / "fit"


def audit_of(result, folder):
    bp.audit(result, to=folder / "audit.txt")
    return (folder / "audit.txt").read_text("utf-8")


@pytest.mark.parametrize(
    "make",
    [
        lambda fit: fit,
        lambda fit: fitted(model, draws=50, sampler="laplace"),
        lambda fit: answered(bp.EvidenceTask(), model),
        lambda fit: answered(bp.PointEstimateTask(), model),
        lambda fit: answered(bp.PredictiveTask(posterior=fit, data={"y": [0.0]}), fit.graph),
        lambda fit: answered(bp.SimulationTask(draws=9), model),
    ],
)
def test_every_kind_of_result_comes_back_whole(make, fit, tmp_path):
    result = make(fit)
    result.save(tmp_path / "saved")
    for other in (bp.load(tmp_path / "saved"), pickle.loads(pickle.dumps(result))):
        for group in saving.GROUPS:
            np.testing.assert_equal(dict(getattr(other, group)), dict(getattr(result, group)))
        for first, second in zip(other.approximations, result.approximations, strict=True):
            np.testing.assert_equal(vars(first), vars(second))
        assert audit_of(other, tmp_path) == audit_of(result, tmp_path)
    assert {each.name for each in tmp_path.iterdir()} == {"saved", "audit.txt"}


def test_a_large_det_is_worked_out_again_from_the_graph(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_DERIVED_BYTES", 10)
    fit.save(tmp_path / "fit")
    with pytest.raises(KeyError, match=r"bp.load\(path, graph\)"):
        bp.load(tmp_path / "fit").draws["twice"]
    assert np.array_equal(bp.load(tmp_path / "fit", fit.graph).draws["twice"], fit.draws["twice"])
    with pytest.raises(bp.ModelError, match="other data"):
        bp.load(tmp_path / "fit", bp.from_numpyro(model, (1.0, 2.0, 9.0)))


def test_files_of_earlier_releases_open():
    result = bp.load(FIXTURES / "result-format-1.bayesplan")
    np.testing.assert_array_equal(result.draws["twice"], 2 * result.draws[NAME])
    assert result.log_likelihood["y"].shape == (2, 60, 3)
    assert result.checks["loo"].applied
    plan = bp.Plan.model_validate_json((FIXTURES / "plan-0.1.0.json").read_text())
    assert plan.sampled == ("tau",)


def test_the_command_line_prints_a_stored_audit(fit, saved, tmp_path):
    command = [sys.executable, "-m", "bayesplan", "audit", saved]
    ran = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert ran.stdout.split() == audit_of(fit, tmp_path).split()


def rewritten(path, member, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def manifest(**changes):
    return lambda path: rewritten(
        path, "manifest.json", lambda x: json.dumps(json.loads(x) | changes)
    )


def flipped(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def oversized(path):
    rewritten(path, "0.npy", lambda x: x.replace(b"(4, 100), }         ", b"(4, 100000000000), }"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3000]), "damaged"),
        (flipped, "damaged.*CRC"),
        (oversized, "size that it states"),
        (
            lambda path: rewritten(path, "0.npy", lambda x: bytes(10**7), zipfile.ZIP_DEFLATED),
            "room",
        ),
        (
            lambda path: rewritten(path, "0.npy", lambda x: npy(np.array([print]))),
            "not an array of",
        ),
        (lambda path: rewritten(path, "0.npy", lambda x: npy(np.zeros(3))), "wrong shape"),
        (manifest(content={}), "damaged"),
        (manifest(format=2), "Upgrade bayesplan"),
        (manifest(kind="checkpoint"), "not a 'result'"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(spoil, message, saved):
    spoil(saved)
    with pytest.raises(bp.UnreadableFile, match=message):
        bp.load(saved)


def test_a_full_disk_leaves_the_earlier_file_as_it_was(fit, saved, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match=r"No space.*fit"):
        fit.save(saved)
    assert (saved.read_bytes(), os.listdir(saved.parent)) == (before, ["fit"])


def test_a_kill_during_a_save_leaves_the_earlier_file_as_it_was(saved):
    code = (
        "import os, sys, numpy; from bayesplan_backends.archive import write_archive\n"
        "def arrays(): yield numpy.zeros(10**6); os.kill(os.getpid(), 9)\n"
        "write_archive(sys.argv[1], 'result', 1, {}, arrays())"
    )
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before
