"""Steps per second of A2C on Pong's true reward: ours, and unmodified stable-baselines3.

python -m benchmarks.a2c_speed

Both take 16 environments and 5 steps per update, run on the CPU, and are timed after start-up.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.results import Results, has_bfloat16
from rlhf.storage import schema
from rlhf.storage.database import Database
from tests.support.processes import rlhf_command

RLHF_STEPS, SB3_STEPS = 24_000, 6_400  # about equal in duration
REPEATS = 3
# Its default, and the two other choices that might suit a machine with few cores.
SB3_VARIANTS = ["default", "subprocesses", "one-thread"]


def measure_rlhf_throughput() -> float:
    with tempfile.TemporaryDirectory() as directory:
        db = Path(directory, "speed.db")
        flags = ["--algo=a2c", "--reward=true", "--rollout-steps=5", "--device=cpu"]
        flags.append(f"--steps={RLHF_STEPS}")
        subprocess.check_output(rlhf_command("train", "pong", *flags, "--db", db))
        with Database(db) as database, database.read() as tx:
            first, *_, last = tx.execute(schema.metrics.select().order_by(schema.metrics.c.id))
    return float(last.step - first.step) / float(last.created_at - first.created_at)


def measure_sb3_throughput(variant: str) -> float:
    import torch
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    if variant == "one-thread":
        torch.set_num_threads(1)
    vec_env_class = SubprocVecEnv if variant == "subprocesses" else DummyVecEnv
    env = VecFrameStack(
        make_atari_env("ale_py:PongNoFrameskip-v4", 16, 0, vec_env_cls=vec_env_class), 4
    )
    model = A2C("CnnPolicy", env, ent_coef=0.01, device="cpu").learn(160)
    start_time = time.monotonic()
    model.learn(SB3_STEPS, reset_num_timesteps=False)
    return SB3_STEPS / (time.monotonic() - start_time)


def main() -> None:
    results = Results("a2c_speed")
    for repeat in range(REPEATS):
        if results.has_case(case := {"repeat": repeat, "bfloat16": has_bfloat16()}):
            continue
        rates = {"ours": measure_rlhf_throughput()}
        for variant in SB3_VARIANTS if repeat == 0 else SB3_VARIANTS[:1]:
            command = [sys.executable, "-m", "benchmarks.a2c_speed", variant]
            rates[f"stock_{variant}"] = float(subprocess.check_output(command))
        results.add_row(case, {name: round(rate) for name, rate in rates.items()})


if __name__ == "__main__":
    print(measure_sb3_throughput(sys.argv[1])) if sys.argv[1:] else main()
