"""The Compose file's commands, as separate processes. No image is built."""

import re

import yaml

from rlhf.core.address import find_free_address
from rlhf.storage import schema
from rlhf.storage.repositories import judgments
from tests.support.http_client import HttpClient, retry_request
from tests.support.paths import ROOT
from tests.support.polling import wait_until
from tests.support.queries import query_run
from tests.support.settings import TINY_FLAGS

COMPOSE_YAML = (ROOT / "docker" / "compose.yaml").read_text()


def backdate_render_jobs(db, seconds):
    """Make the queued jobs `seconds` older, and return their count."""
    with db.write() as tx:
        created_at = schema.jobs.c.created_at - seconds
        return tx.execute(schema.jobs.update().values(created_at=created_at)).rowcount


def test_every_service_has_health_check_and_password_has_no_default():
    assert all(
        "healthcheck" in service for service in yaml.safe_load(COMPOSE_YAML)["services"].values()
    )
    assert set(re.findall(r"\$\{POSTGRES_PASSWORD(..)", COMPOSE_YAML)) == {":?"}


def test_services_train_run_and_share_only_database(services, db):
    port = find_free_address(None, 0, None).port
    text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", COMPOSE_YAML).replace("8642", str(port))
    declared = yaml.safe_load(text.replace("0.0.0.0", "127.0.0.1"))["services"]
    web = services.start_rlhf("web", *declared["web"]["command"])
    size_flags = "--labels=2", "--steps=1024", "--clip-seconds=0.3", *TINY_FLAGS
    trainer = services.start_rlhf("trainer", *declared["trainer"]["command"], *size_flags)
    wait_until(lambda: backdate_render_jobs(db, seconds=60))
    wait_until(lambda: "Start an `rlhf worker`" in trainer.log.read_text())
    services.start_rlhf("worker", *declared["worker"]["command"])
    second = services.start_rlhf("second", "serve", "--no-browser", "--no-helpers", "--port=0")

    def wait_for_link(service):
        return wait_until(lambda: re.search(r"(http\S+)\n", service.log.read_text()))[1]

    client = retry_request(lambda: HttpClient(wait_for_link(trainer)))
    for _ in range(2):
        client.submit_answer(wait_until(lambda: client.post("state")["pairs"])[0], "left", 1)
    assert b"ftyp" in client.get(wait_until(lambda: client.post("state")["result"]))
    assert all(b"study" in HttpClient(wait_for_link(server)).get(".") for server in (second, web))
    assert trainer.process.children() == web.process.children() == []
    exec(declared["web"]["healthcheck"]["test"][-1])

    client.post("dismiss")
    assert trainer.process.wait(60) == 0
    trainer.start()
    assert trainer.process.wait(60) == 0 and query_run(judgments.count_labels, "study").labels == 2
    assert services.kill_all() == []
