"""Run one job in a fresh process with cold caches."""

import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.engines import ENGINES, NoDraws
from benchmarks.records import OVER_CAP, Job, Run
from benchmarks.scoring import scored


def measure(job: Job) -> Run:
    """Start a worker and wait for its answer. A crash is a failed run, with its log shown."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mailbox = Path(folder, "mailbox")
        mailbox.write_bytes(pickle.dumps(job))
        environment = os.environ | {
            "JAX_ENABLE_X64": "true",
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
        }
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.worker", mailbox],
            cwd=Path(__file__).parents[1],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == -signal.SIGALRM:
            return Run(failure=OVER_CAP)
        if done.returncode == -signal.SIGKILL:
            return Run(failure="killed (memory?)")
        if done.returncode:
            print(done.stderr[-3000:], file=sys.stderr)
            return Run(failure=f"crashed ({done.returncode})")
        return pickle.loads(mailbox.read_bytes())


def work(job: Job) -> Run:
    try:
        timed = ENGINES[job.engine](job)
        # An unhandled alarm ends the process even inside native code. It spans the clock only,
        # so a run over the cap is known to have needed more than the cap.
        signal.setitimer(signal.ITIMER_REAL, job.cap)
        start = time.perf_counter()
        fit = timed()
        seconds = time.perf_counter() - start
    except NoDraws as reason:
        return Run(failure=str(reason))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    run = Run(
        seconds=seconds,
        compile_free_seconds=seconds - fit.compile_seconds,
        phases=fit.phases,
        divergences=fit.divergences,
        peak_bytes=peak if sys.platform == "darwin" else peak * 1024,
        draw_bytes=sum(values.nbytes for values in fit.draws.values()),
    )
    return scored(run, fit.draws) if job.size is None else run


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(pickle.dumps(work(pickle.loads(path.read_bytes()))))
