"""Many synthetic raters, using the real server over loopback.

python -m benchmarks.study throughput     10 raters, each answering every 4 s, while walker trains
python -m benchmarks.study crowd          50 such raters on a prepared queue
python -m benchmarks.study noisy-raters   walker, with 2 of 6 raters answering at random
"""

import json
import subprocess
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import typer

from benchmarks.results import SEEDS, Results
from benchmarks.scoring import measure_agent_returns
from benchmarks.serving import run_server
from benchmarks.synthetic_rater import rate_with_mistakes
from rlhf.core.answer import Answer
from rlhf.core.clip_format import encode_clip
from rlhf.core.settings import Settings
from rlhf.core.transitions import Transitions
from rlhf.envs.registry import get_preset
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, jobs, judgments, pairs, raters, runs
from tests.support.http_client import HttpClient
from tests.support.processes import rlhf_command

ANSWER_SECONDS = 4.0
IDLE_POLL_SECONDS, BUSY_POLL_SECONDS = 0.75, 3.0  # as the page does
CROWD_SIZE, CROWD_ANSWERS = 50, 20
NOISY_RATER_SEEDS = 3, 4, 5  # the rule for flags was set on 2 and 100

app = typer.Typer(help=__doc__)


@dataclass
class SessionLog:
    """The measurements of one rater's session."""

    acknowledged: list[int] = field(default_factory=list)  # pairs
    latencies: list[float] = field(default_factory=list)
    reply_phases: Counter[str] = field(default_factory=Counter)  # the phase that each reply gave
    idle_seconds: defaultdict[str, float] = field(
        default_factory=lambda: defaultdict(float)
    )  # seconds, by phase


def simulate_rater(
    link: str, db: Database | None, seed: int, max_answers: int = 10**9
) -> SessionLog:
    """Answer as the `mistaken` rater does. If `db` is None, always answer left."""
    client, random, session = HttpClient(link), np.random.default_rng(seed), SessionLog()
    fetched: set[str] = set()
    time.sleep(random.uniform(0, ANSWER_SECONDS))
    state = client.post("state")
    while state["phase"] != "done" and len(session.acknowledged) < max_answers:
        start_time = time.monotonic()
        if not state["pairs"]:
            time.sleep(IDLE_POLL_SECONDS)
            phase, state = state["phase"], client.post("state")
            session.idle_seconds[phase] += (time.monotonic() - start_time) * bool(
                session.acknowledged
            )
            continue
        for url in {pair[side] for pair in state["pairs"] for side in ("left", "right")} - fetched:
            fetched.add(url)
            client.get(url)
        pair = state["pairs"][0]
        answer = rate_with_mistakes(client, db, pair, random) if db else Answer.LEFT
        poll = BUSY_POLL_SECONDS if len(state["pairs"]) > 1 else IDLE_POLL_SECONDS
        for due in [*np.arange(poll, ANSWER_SECONDS, poll), ANSWER_SECONDS]:
            time.sleep(max(0, start_time + due - time.monotonic()))
            if due < ANSWER_SECONDS:
                client.post("state")
        sent = time.monotonic()
        state = client.submit_answer(pair, answer, ANSWER_SECONDS)
        session.latencies.append(time.monotonic() - sent)
        session.acknowledged.append(pair["id"])
        session.reply_phases[state["phase"]] += 1
    return session


@app.command("throughput")
def measure_throughput(seed: int = SEEDS[0], task: str = "walker") -> None:
    results, case = Results("study"), {"part": "feeding", "task": task, "seed": seed}
    if results.has_case(case):
        return
    path = results.prepare_database_path(case)
    with run_server(path, "train", task, "--name=run", "--seed", seed), Database(path) as db:
        start_time, links = time.monotonic(), _invite_raters(path, 10)
        with ThreadPoolExecutor(len(links)) as pool:
            sessions = list(pool.map(simulate_rater, links, [db] * len(links), range(len(links))))
        seconds, service_cpu_seconds = (
            time.monotonic() - start_time,
            sum(sum(p.cpu_times()[:2]) for p in _list_child_processes()),
        )
        measurements = _summarize_sessions(db, sessions)
    replies = sum((session.reply_phases for session in sessions), Counter[str]())
    phases = dict.fromkeys(
        phase
        for session in sessions
        for phase in session.idle_seconds
        if session.idle_seconds[phase]
    )
    idle_seconds = {
        phase: sum(session.idle_seconds[phase] for session in sessions) for phase in phases
    }
    total = sum(idle_seconds.values()) + ANSWER_SECONDS * replies.total()
    # In the other phases, all the budget that has been released is spent or held by others.
    request_count = replies["comparing"] + replies["rendering"] + replies["starting"]
    measurements |= {
        "seconds": round(seconds, 1),
        "replies": replies,
        "served_at_once": round(replies["comparing"] / request_count, 4),
        "idle_share": round(sum(idle_seconds.values()) / total, 4),
        "idle_share_by_phase": {
            phase: round(phase_seconds / total, 4) for phase, phase_seconds in idle_seconds.items()
        },
        "raters_per_core": round(
            ANSWER_SECONDS * replies.total() / service_cpu_seconds, 1
        ),  # rendering and serving
    }
    results.add_row(case, measurements)


@app.command("crowd")
def measure_crowd_latency() -> None:
    results, case = Results("study"), {"part": "crowd"}
    if results.has_case(case):
        return
    path = results.prepare_database_path(case)
    with Database(path, create=True) as db:
        create_run_with_pairs(db, CROWD_SIZE * (CROWD_ANSWERS + 3))
        with run_server(path, "serve"), ThreadPoolExecutor(CROWD_SIZE) as pool:
            links = enumerate(_invite_raters(path, CROWD_SIZE))
            sessions = list(
                pool.map(lambda item: simulate_rater(item[1], None, item[0], CROWD_ANSWERS), links)
            )
        results.add_row(case, _summarize_sessions(db, sessions))


@app.command("noisy-raters")
def measure_noisy_raters(seeds: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    results = Results("study")
    for seed in seeds or NOISY_RATER_SEEDS:
        for noisy_count, weigh_raters in (2, True), (0, True), (2, False):
            case = {
                "part": "careless",
                "seed": seed,
                "careless": noisy_count,
                "weighed": weigh_raters,
            }
            if not results.has_case(case):
                path = results.prepare_database_path(case)
                flag = "--weigh-raters" if weigh_raters else "--no-weigh-raters"
                with run_server(
                    path, "train", "walker", "--name=run", "--seed", seed, flag, "--threads=1"
                ):
                    measurements = _answer_round_robin(
                        path, noisy_count, np.random.default_rng(seed)
                    )
                results.add_row(
                    case, measurements | {"return": round(np.mean(measure_agent_returns(path)), 1)}
                )


def _answer_round_robin(
    path: Path, noisy_count: int, random: np.random.Generator
) -> dict[str, Any]:
    """The first `noisy_count` raters answer at random. All raters answer equally often.

    No video is requested, so none is rendered: that would take most of the time.
    """
    clients = [HttpClient(link) for link in _invite_raters(path, 6)]
    flagged_at: dict[str, int] = {}
    with Database(path) as db:
        with db.write():  # so that the worker is not stopped while it holds the database
            _list_child_processes()[1].suspend()
        while True:
            _complete_render_jobs(db, b"unseen")
            with db.read() as tx:
                run, run_raters = runs.get_run_by_name(tx, "run"), raters.list_raters(tx, 1)[1:]
            for rater in run_raters:
                if rater.flagged:
                    flagged_at.setdefault(rater.name, rater.completed_count)
            if run.status == "finished":
                _list_child_processes()[1].resume()
                return {
                    "flagged_after_answers": flagged_at,
                    "answers": [rater.completed_count for rater in run_raters],
                    "error_rates": [round(rater.error_rate or 0, 2) for rater in run_raters],
                }
            assert run.trainer, "the trainer has ended"
            for index in sorted(
                range(len(run_raters)), key=lambda index: run_raters[index].completed_count
            ):
                for pair in (client := clients[index]).post("state")["pairs"][:1]:
                    random_answer = Answer.LEFT if random.random() < 0.5 else Answer.RIGHT
                    client.submit_answer(
                        pair,
                        random_answer
                        if index < noisy_count
                        else rate_with_mistakes(client, db, pair, random),
                        1,
                    )
            time.sleep(0.5)


def _invite_raters(path: Path, count: int) -> list[str]:
    command = rlhf_command("raters", "add", "run", "--count", count, "--json", "--db", path)
    return [row["link"] for row in json.loads(subprocess.run(command, capture_output=True).stdout)]


def create_run_with_pairs(db: Database, count: int) -> None:
    """Create a walker run with `count` pairs, which all hold the same rendered clip."""
    task, steps = get_preset("walker"), []
    with task.make_env() as env:
        observation, _ = env.reset(seed=0)
        for _ in range(task.count_steps(1.5)):
            next_observation, reward, *_ = env.step(action := env.action_space.sample())
            step = task.spaces.encode_transitions(observation, action, next_observation, False)
            steps.append(
                step.replace_arrays(
                    true_rewards=np.array(reward), render_states=env.get_render_state()
                )
            )
            observation = next_observation
    clip = Transitions.stack(steps)
    data = encode_clip(clip, task.clip_format)
    video = task.make_renderer().render_video(clip.arrays["render_states"])
    with db.write() as tx:
        run = runs.create_run(tx, "run", "walker", task.goal, Settings(labels=count), {})
        for number in range(1, count + 1):
            pairs.add_training_pair(
                tx, run.id, pairs.Query(number, (data, data), "random", None), 0, with_videos=True
            )
    _complete_render_jobs(db, video)


def _complete_render_jobs(db: Database, video: bytes) -> None:
    with db.write() as tx:
        jobs.release_jobs(tx, 1)
        while job := jobs.claim_job(tx, 1):
            jobs.complete_job(tx, job)
            clips.set_video(tx, job.clip_id, video)


def _summarize_sessions(db: Database, sessions: list[SessionLog]) -> dict[str, Any]:
    with db.read() as tx:
        ids = [rater.id for rater in raters.list_raters(tx, 1) if rater.is_guest]
        stored = Counter((o.rater_id, o.pair_id) for o in judgments.list_judgments(tx, 1))
    sent = Counter((id_, p) for id_, s in zip(ids, sessions, strict=True) for p in s.acknowledged)
    median, p95 = np.percentile(
        [1000 * latency for s in sessions for latency in s.latencies], [50, 95]
    )
    return {
        "answers": sent.total(),
        "lost": (sent - stored).total(),
        "doubled": (stored - sent).total(),
        "median_ms": round(median, 1),
        "p95_ms": round(p95, 1),
    }


def _list_child_processes() -> list[psutil.Process]:
    """Return the web server, the render worker and the artifact worker, in that order."""
    descendants = psutil.Process().children(recursive=True)
    return sorted(
        (p for p in descendants if "rlhf.runtime.child" in p.cmdline()), key=lambda p: p.pid
    )


if __name__ == "__main__":
    app()
