"""Wall-clock speed of users' environments on one core and on two. It needs a quiet machine.

python -m benchmarks.env_speed

Each time is that of a whole `rlhf train --rater oracle`, with its start-up. The second figure is
the training loop's own.
"""

import os
import subprocess
import time

import gymnasium as gym

import rlhf
from benchmarks.results import Results
from tests.support.processes import rlhf_command

_STEP_SECONDS = 1e-3
CASES = {
    "benchmarks.env_speed:BusyDiscrete-v0": {"steps": 60_000, "labels": 100, "rounds": 6},
    "benchmarks.env_speed:BusyContinuous-v0": {"steps": 40_000, "labels": 30, "rounds": 4},
    "CartPole-v1": {},
}


class BusyStep(gym.Wrapper):
    def step(self, action):
        deadline = time.thread_time() + _STEP_SECONDS
        result = self.env.step(action)
        while time.thread_time() < deadline:
            pass
        return result


if __name__ != "__main__":
    gym.register(
        "BusyDiscrete-v0", lambda: BusyStep(gym.make("CartPole-v1")), max_episode_steps=500
    )
    gym.register(
        "BusyContinuous-v0", lambda: BusyStep(gym.make("Pendulum-v1")), max_episode_steps=200
    )


def measure_speed() -> None:
    results, cores = Results("env_speed"), sorted(os.sched_getaffinity(0))
    for task, settings in CASES.items():
        for core_count in 1, 2:
            if results.has_case(case := {"task": task.rpartition(":")[2], "cores": core_count}):
                continue
            db, flags = (
                results.prepare_database_path(case),
                [f"--{k}={v}" for k, v in settings.items()],
            )
            command = rlhf_command(
                "train", task, "--rater=oracle", "--seed=21", "--name=run", "--db", db, *flags
            )
            os.sched_setaffinity(0, cores[:core_count])
            start_time = time.monotonic()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds, loop_seconds = (
                time.monotonic() - start_time,
                rlhf.load_metrics("run", db)[-1]["seconds"],
            )
            results.add_row(
                case, {"seconds": round(seconds, 1), "loop_seconds": round(loop_seconds, 1)}
            )


if __name__ == "__main__":
    measure_speed()
