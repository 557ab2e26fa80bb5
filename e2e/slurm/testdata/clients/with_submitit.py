"""Runs functions as jobs through submitit. The argument is "results" or "checkpoint"."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import submitit


def executor(**parameters: Any) -> Any:
    result = submitit.AutoExecutor(folder="logs/%j")
    assert result.cluster == "slurm"
    result.update_parameters(slurm_partition="main", mem_gb=1, **parameters)
    return result


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + int(os.environ["PATIENCE"])
    while not holds():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(1)


def state_at_end(job: Any) -> str:
    wait_until(lambda: job.watcher.get_state(job.job_id, mode="force") not in ("UNKNOWN", "PENDING", "RUNNING", "REQUEUED"))
    return str(job.state)


def place() -> str:
    here = submitit.JobEnvironment()
    return f"rank {here.global_rank} of {here.num_tasks}, node {here.node} of {len(here.hostnames)}"


def results() -> None:
    array = executor(timeout_min=5, slurm_array_parallelism=2).map_array(pow, [2, 3, 4], [2, 2, 2])
    failure = executor(timeout_min=5).submit(int, "no number")
    spread = executor(timeout_min=5, nodes=2, tasks_per_node=1, gpus_per_node=1).submit(place)
    for job in array:
        print(job.job_id, state_at_end(job), job.result())
    print(state_at_end(failure), type(failure.exception()).__name__, "invalid literal" in str(failure.exception()))
    print(state_at_end(spread), spread.results())
    endless = executor(timeout_min=5).submit(time.sleep, 300)
    endless.cancel()
    print(state_at_end(endless))


class Training:
    """Waits to be interrupted in its first run, and ends in its second."""

    def __init__(self) -> None:
        self.runs = 0

    def __call__(self) -> str:
        self.runs += 1
        if self.runs == 1:
            time.sleep(300)
        return f"run {self.runs}, restart {os.environ['SLURM_RESTART_COUNT']}"

    def checkpoint(self) -> Any:
        return submitit.helpers.DelayedSubmission(self)


def checkpoint() -> None:
    job = executor(timeout_min=2, slurm_signal_delay_s=80).submit(Training())

    def has_result() -> bool:
        subprocess.run(["hurry", job.job_id], check=False)
        return bool(job.paths.result_pickle.exists())

    wait_until(has_result)
    print(state_at_end(job), job.result())


{"results": results, "checkpoint": checkpoint}[sys.argv[1]]()
