"""A study across trainer and server processes."""

import signal

from rlhf.storage.repositories import judgments
from tests.support.http_client import HttpClient
from tests.support.polling import wait_until
from tests.support.queries import query_run
from tests.support.settings import TINY_FLAGS


def test_links_and_completion_codes_persist_across_kill_and_comparison(start_command, run_json):
    arguments = "--name=run", "--labels=4", "--steps=2000", "--port=0", "--no-browser", *TINY_FLAGS
    trainer = start_command("train", "pendulum", *arguments)
    assert trainer.link
    [invited] = run_json("raters", "add", "run")
    rater = HttpClient(invited["link"])

    def answer_pair():
        return rater.submit_answer(wait_until(lambda: rater.post("state")["pairs"])[0], "left", 1)

    answer_pair()
    answer_pair()
    trainer.process.kill()
    trainer.wait()
    trainer = start_command("resume", "run", "--no-browser")
    assert trainer.link
    answer_pair()
    code = answer_pair()["code"]
    wait_until(lambda: "Finished" in trainer.output)
    trainer.process.send_signal(signal.SIGINT)
    trainer.wait()

    run_json("train", "pendulum", "--name=other@1", "--reward=true", "--steps=512", *TINY_FLAGS)
    run_json("compare", "run@0", "other@1", "--pairs=2", "--seconds=0.3")
    server = start_command("serve", "--no-browser")
    assert b"other@1" in HttpClient(server.link).get("")
    rater = HttpClient(invited["link"])
    answer_pair()
    assert answer_pair()["code"] == code and len(code) == 8
    [comparison] = run_json("study", "show", "run")["comparisons"]
    assert (comparison["second"], comparison["wins"] + comparison["losses"]) == ("other@1@1536", 2)
    assert query_run(judgments.count_labels).labels == 4
