"""A human rater's session, simulated by a synthetic rater.

python -m benchmarks.rating_session teach TASK   answers over HTTP every 4 s, with 10% mistakes
python -m benchmarks.rating_session first-pair   times each task's first pair, playing in Chromium
python -m benchmarks.rating_session next-pair    times a key press to the next pair's first frames
python -m benchmarks.rating_session rendering    each task's CPU time per clip, and raters per core
"""

import shutil
import time

import numpy as np
import typer
from playwright.sync_api import sync_playwright

from benchmarks.backflips import count_flips
from benchmarks.results import Results
from benchmarks.scoring import measure_agent_returns
from benchmarks.serving import run_server
from benchmarks.synthetic_rater import rate_with_mistakes
from rlhf.config.resolution import resolve_settings
from rlhf.core.transitions import Array
from rlhf.envs.registry import TASKS
from rlhf.storage.database import Database
from tests.support.http_client import HttpClient
from tests.support.stored_run import StoredRun

ANSWER_SECONDS = 4.0
PAIR_COUNT, CLIP_COUNT = 20, 5
# Resolves to the milliseconds from the next key press until both new clips have shown a new frame.
_NEXT_PAIR_SCRIPT = """() => {
    const videos = [...document.querySelector('.pair[hidden]').querySelectorAll('video')];
    const waitForFrame = (video) => new Promise((done) => video.requestVideoFrameCallback(done));
    window.latency = new Promise((resolve) => addEventListener('keydown', async ({ timeStamp }) => {
        await Promise.all(videos.map(waitForFrame));
        resolve(performance.now() - timeStamp);
    }, { once: true, capture: true }));
}"""

app = typer.Typer(help=__doc__)


@app.command("teach")
def measure_session(task: str, seed: int = 2, answers: int = 0) -> None:
    """With --answers, stop after that many; otherwise finish the run and score the agent."""
    results, case = Results("teach"), {"task": task, "seed": seed, "answers": answers or "all"}
    if results.has_case(case):
        return
    path, random = results.prepare_database_path(case), np.random.default_rng(seed)
    start_time, wait_times = time.monotonic(), []
    with (
        run_server(path, "train", task, "--name=run", "--seed", seed) as link,
        Database(path) as db,
    ):
        client, request_time = HttpClient(link), start_time
        state = client.post("state")
        while state["labels"] < (answers or state["total_labels"]):
            assert state["phase"] != "stopped"
            if not state["pairs"]:
                time.sleep(0.25)
                state = client.post("state")
                continue
            pair = state["pairs"][0]
            for side in "left", "right":  # not preloaded, so the page waits less than this
                client.get(pair[side])
            wait_times.append(time.monotonic() - request_time)
            answer = rate_with_mistakes(client, db, pair, random)
            time.sleep(ANSWER_SECONDS)
            request_time = time.monotonic()
            state = client.submit_answer(pair, answer, ANSWER_SECONDS)
        while not answers and not (state := client.post("state"))["result"]:
            assert state["phase"] != "stopped"
            time.sleep(0.25)
        seconds = time.monotonic() - start_time

    total_wait = sum(wait_times[1:])
    measurements = {
        "labels": state["labels"],
        "steps": state["steps"],
        "seconds": round(seconds, 1),
        "waiting_share": round(total_wait / (total_wait + ANSWER_SECONDS * len(wait_times)), 4),
        "longest_wait": round(max(wait_times[1:]), 2),
    }
    if not answers:
        measurements["true_return"] = round(float(np.mean(measure_agent_returns(path))), 2)
        measurements |= count_flips("run", path) if task == "hopper-backflip" else {}
    results.add_row(case, measurements)


@app.command("first-pair")
def measure_first_pair_latency() -> None:
    results = Results("first-pair")
    for case in ({"task": task} for task in TASKS):
        if results.has_case(case):
            continue
        start_time = time.monotonic()
        with (
            run_server(results.prepare_database_path(case), "train", case["task"]) as link,
            sync_playwright() as playwright,
        ):
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(link)
            page.wait_for_function(
                "() => [...document.querySelectorAll('.pair video')].some(v => v.currentTime)"
            )
            results.add_row(case, {"seconds": round(time.monotonic() - start_time, 1)})


@app.command("next-pair")
def measure_next_pair_latency() -> None:
    results = Results("next-pair")
    for case in ({"task": task} for task in ("hopper", "pong")):
        if results.has_case(case):
            continue
        video = TASKS[case["task"]].make_renderer().render_video(_record_clips(case["task"], 1)[0])
        with Database(path := results.prepare_database_path(case), create=True) as db:
            (stored := StoredRun(db)).add_pairs(PAIR_COUNT + 3, video)
        latencies = []
        with run_server(path, "serve", "--no-helpers") as link, sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"{link.partition('/enter')[0]}/enter/{stored.secret}")
            page.wait_for_selector(".pair:not([hidden])")
            for _ in range(PAIR_COUNT):
                page.wait_for_timeout(1000)
                page.evaluate(_NEXT_PAIR_SCRIPT)
                page.keyboard.press("ArrowLeft")
                latencies.append(page.evaluate("window.latency"))
        quantiles = np.quantile(latencies, [0.5, 0.9, 1]).round().tolist()
        results.add_row(case, dict(zip(("median_ms", "p90_ms", "max_ms"), quantiles, strict=True)))


@app.command("rendering")
def measure_rendering() -> None:
    """A rater needs two clips for each answer."""
    results = Results("rendering")
    for case in ({"task": task} for task in TASKS):
        if results.has_case(case):
            continue
        renderer, clips = TASKS[case["task"]].make_renderer(), _record_clips(case["task"])
        renderer.render_video(clips[0][:2])  # compiles the shaders
        start_time = time.process_time()
        size = np.mean([len(renderer.render_video(clip)) for clip in clips])
        seconds = (time.process_time() - start_time) / len(clips)
        measurements = {"cpu_seconds": round(seconds, 3), "kilobytes": round(size / 1000)}
        results.add_row(case, measurements | {"raters": round(ANSWER_SECONDS / 2 / seconds, 1)})


def _record_clips(name: str, count: int = CLIP_COUNT) -> list[list[Array]]:
    """Return the render states of consecutive clips of random actions."""
    task, states = TASKS[name], []
    step_count = task.count_steps(resolve_settings(task, {}).clip_seconds)
    with task.make_env() as env:
        env.reset(seed=0), env.action_space.seed(0)
        for _ in range(count * step_count):
            env.step(env.action_space.sample())
            states.append(env.get_render_state())
    return [states[start : start + step_count] for start in range(0, len(states), step_count)]


if __name__ == "__main__":
    app()
