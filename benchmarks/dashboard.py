"""The dashboard's load time and overhead, in Chromium on the same machine.

python -m benchmarks.dashboard loading    the pages of a run of 100M steps and 50,000 judgments
python -m benchmarks.dashboard many-runs  the table of 200 runs, and an overlay of 20
python -m benchmarks.dashboard overhead   training's speed with the dashboard open, and without
"""

import shutil
import subprocess
import time
from itertools import product
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import typer
from playwright.sync_api import sync_playwright

import rlhf
from benchmarks.results import Results
from benchmarks.serving import run_server
from rlhf.core.settings import Settings
from rlhf.labeling_ui.dashboard.overlay import DEFAULT_METRICS
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import metrics, runs
from tests.support.processes import rlhf_command

STEPS, JUDGMENTS, REPEATS = 100_000_000, 50_000, 3
_CHARTS_DRAWN_SCRIPT = """() => {
    const plots = [...document.querySelectorAll('.plot')];
    const visible = plots.filter(plot => plot.getBoundingClientRect().top < innerHeight);
    const drawn = visible.length && visible.every(plot => plot.querySelector('.trace'));
    return drawn && performance.now();
}"""

RUN_COUNT, OVERLAY_COUNT, ROW_COUNT = 200, 20, 200
# The second animation frame follows the paint of the first.
_TABLE_DRAWN_SCRIPT = """addEventListener('DOMContentLoaded', () => requestAnimationFrame(
    () => requestAnimationFrame(() => (window.tableDrawnAt = performance.now()))))"""

app = typer.Typer(help=__doc__)


@app.command("loading")
def measure_load_times() -> None:
    """Measure the time from the request until every visible chart is drawn."""
    results, case = Results("dashboard"), {"part": "loading"}
    if results.has_case(case):
        return
    uid = create_large_run(path := results.prepare_database_path(case))
    times: dict[str, list[int]] = {}
    with run_server(path, "serve") as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in ["", "reward"] * REPEATS:
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                context.request.get(link)
                page = context.new_page()
                for cache in "cold", "warm":
                    page.goto(
                        f"{link.partition('/enter')[0]}/runs/{uid}/{name}", wait_until="commit"
                    )
                    elapsed_ms = round(page.wait_for_function(_CHARTS_DRAWN_SCRIPT).json_value())
                    times.setdefault(f"{name or 'watch'}_{cache}_ms", []).append(elapsed_ms)
                    page.wait_for_timeout(1500)
    results.add_row(case, times)  # episodes are being rendered meanwhile


@app.command("many-runs")
def measure_many_runs() -> None:
    """Measure from the request to the drawn page. Cold is a new profile, with an empty cache."""
    results, case = Results("dashboard"), {"part": "many-runs"}
    if results.has_case(case):
        return
    uids = create_many_runs(path := results.prepare_database_path(case))
    overlay_query = "?seeds=apart" + "".join(f"&run={uid}" for uid in uids[:OVERLAY_COUNT])
    pages = {"table": ("", "() => window.tableDrawnAt")}
    pages["overlay"] = overlay_query, _CHARTS_DRAWN_SCRIPT
    times: dict[str, list[int]] = {}
    with run_server(path, "serve", "--no-helpers") as link, sync_playwright() as playwright:
        for repeat in range(REPEATS):
            with playwright.chromium.launch_persistent_context(
                results.create_case_directory({"profile": repeat}),
                executable_path=shutil.which("chromium"),
                viewport={"width": 1440, "height": 900},
            ) as context:
                context.request.get(link)
                (page := context.pages[0]).add_init_script(_TABLE_DRAWN_SCRIPT)
                page.wait_for_timeout(2000)  # for the browser's own start
                for (name, (query, script)), cache in product(pages.items(), ("cold", "warm")):
                    page.goto(f"{link.partition('/enter')[0]}/runs/{query}", wait_until="commit")
                    elapsed_ms = round(page.wait_for_function(script).json_value())
                    times.setdefault(f"{name}_{cache}_ms", []).append(elapsed_ms)
                    page.wait_for_timeout(500)
    results.add_row(case, times)


def create_many_runs(path: Path) -> list[str]:
    """Store runs of five seeds per variant, with synthetic metrics. Return their uids."""
    random = np.random.default_rng(0)
    names = [*DEFAULT_METRICS, "labels", "seconds", *(f"metric_{n}" for n in range(20))]
    with Database(path, create=True) as db, db.write() as tx:
        for index in range(RUN_COUNT):
            variant = {"labels": 100 * (1 + index // 5 % 8), "members": 1 + index // 40}
            settings = Settings(rater="oracle", seed=index % 5, **variant)
            run = runs.create_run(tx, None, "hopper", "Hop.", settings, {})
            runs.update_run(tx, run.id, status="finished", steps=settings.steps)
            curves = random.normal(size=(ROW_COUNT, len(names))).cumsum(0).tolist()
            rows = [
                {"step": 5000 * number, "metric_values": dict(zip(names, values, strict=True))}
                for number, values in enumerate(curves, 1)
            ]
            tx.execute(schema.metrics.insert().values(run_id=run.id), rows)
        return [run.uid for run in runs.list_runs(tx)]


@app.command("overhead")
def measure_overhead(task: str = "cheetah", steps: int = 1_000_000) -> None:
    results = Results("dashboard")
    for repeat in range(2):
        if results.has_case(case := {"part": "slowing", "task": task, "repeat": repeat}):
            continue
        command = "train", task, "--rater=oracle", "--name=run", "--steps", steps
        subprocess.check_output(
            rlhf_command(*command, "--db", path := results.prepare_database_path(case))
        )
        baseline_throughput = _read_throughput(path)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            with run_server(results.prepare_database_path(case), *command, "--dashboard") as link:
                page.goto(link)
                while "Finished." not in path.with_suffix(".db.log").read_text():
                    time.sleep(0.5)
                video_count = page.locator("#strip video").count()
        results.add_row(
            case,
            {
                "alone": baseline_throughput,
                "watched": _read_throughput(path),
                "episodes_filmed": video_count,
            },
        )


def _read_throughput(path: Path) -> int:
    with Database(path) as db, db.read() as tx:
        (last,) = metrics.list_latest_metrics(tx, 1)
    return round(last["step"] / last["seconds"])


def create_large_run(path: Path) -> str:
    """Train a run, scale its step numbers and repeat its pairs. Return its uid."""
    rlhf.train("cheetah", rater="mistaken", labels=200, steps=100_000, rollout_steps=16, db=path)
    with Database(path) as db, db.write() as tx:
        run = runs.get_run(tx, 1)
        for table in schema.pairs, schema.judgments:
            original_rows = [row._asdict() for row in tx.execute(table.select().order_by("id"))]
            rows = [
                original_rows[n % len(original_rows)] | {"id": n + 1}
                for n in range(len(original_rows), JUDGMENTS)
            ]
            for row in rows:
                row["number" if table is schema.pairs else "pair_id"] = row["id"]
            tx.execute(table.insert(), rows)
        step_scale = int(np.ceil(STEPS / run.steps))
        for column in schema.metrics.c.step, schema.pairs.c.agent_step, schema.checkpoints.c.step:
            tx.execute(sa.update(column.table).values({column: column * step_scale}))
        tx.execute(schema.raters.update().values(label_count=JUDGMENTS, answer_count=JUDGMENTS))
        schedule = vars(run.schedule) | {"steps": STEPS, "labels": JUDGMENTS}
        runs.update_run(tx, 1, steps=run.steps * step_scale, schedule=schedule)
    return run.uid


if __name__ == "__main__":
    app()
