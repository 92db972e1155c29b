"""An exported policy in a virtual environment that has only onnxruntime, numpy and gymnasium."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import rlhf
from benchmarks.results import DATABASE_DIRECTORY

_TASK, _EPISODES = "Pendulum-v1", 10
_PROGRAM = f"""
import json, sys, gymnasium, numpy, onnxruntime
policy, env, steps = onnxruntime.InferenceSession(sys.argv[1]), gymnasium.make("{_TASK}"), []
for seed in range({_EPISODES}):
    observation, done = env.reset(seed=seed)[0], False
    while not done:
        action = policy.run(["action"], {{"observation": numpy.float32([observation])}})[0][0]
        previous, (observation, reward, _, done, _) = observation, env.step(action)
        steps.append((previous.tolist(), action.tolist(), float(reward)))
print(json.dumps(steps))
"""


def compare_policies(db: Path, seed: int) -> dict[str, Any]:
    python = DATABASE_DIRECTORY / "standalone" / "bin" / "python"
    if not python.exists():
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True
        )
    install = "install", "--quiet", "--no-compile", "onnxruntime", "numpy", "gymnasium"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    run = rlhf.train(_TASK, db=db, rater="oracle", labels=30, steps=8000, seed=seed, threads=1)
    rlhf.export_policy(run.name, path := db.with_suffix(".onnx"), db)
    output = subprocess.check_output([python, "-I", "-c", _PROGRAM, path])
    observations, actions, rewards = map(np.array, zip(*json.loads(output), strict=True))
    expected, _ = rlhf.load_policy(run.name, db).predict(observations)
    return {
        "max_action_difference": float(abs(actions - expected).max()),
        "return": rewards.sum() / _EPISODES,
        "eval_return": rlhf.evaluate(run.name, db, _EPISODES)["true_return"],
    }
