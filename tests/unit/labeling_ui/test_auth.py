"""Access rules, secrets and request limits."""

import re

from rlhf.core.address import Address
from rlhf.labeling_ui.app import create_app
from rlhf.storage import schema
from rlhf.storage.repositories import links, raters, runs
from tests.support.flask_client import open_page
from tests.support.stored_run import StoredRun

RESEARCHERS = {"researcher", "other researcher", "master"}
EVERYONE = {"anonymous", "rater", "other rater", "revoked", "study link", *RESEARCHERS}
# The endpoints under each access rule. A new route fails the test until it is listed here.
ENDPOINTS = {
    "public": "entry.redirect_to_runs entry.check_health entry.rejoin_study",
    "link": "entry.sign_in entry.join_study",  # requested with an invalid secret
    "rater": """
        rating.show_page rating.send_pair_video rating.poll_state rating.submit_answer
        rating.undo_answer rating.record_consent rating.decline_consent
        rating.acknowledge_instructions""",
    "researcher as rater": """
        rating.stop_labeling rating.resume_labeling rating.increase_budget rating.dismiss_result
        rating.get_latest_episode""",
    "researcher": """
        dashboard.show_runs chart_data.get_overlay_charts dashboard.send_episode_video
        dashboard.show_run chart_data.get_run_charts dashboard.set_control_request
        dashboard.increase_budget dashboard.show_reward chart_data.get_reward_charts
        chart_data.send_chart_library
        dashboard.correct_judgment study.show_study study.redirect_to_rating
        study.send_clip_video study.invite_raters study.manage_rater study.erase_rater
        study.open_enrollment study.close_enrollment study.update_terms study.show_gold_pairs
        study.add_gold_pair study.remove_gold_pair""",
}
RULES = {endpoint: rule for rule, names in ENDPOINTS.items() for endpoint in names.split()}


def test_every_route_authorizes_exactly_the_identities_of_its_rule(stored):
    stored.add_pairs(1)
    (rater, secret), (_, other_secret), (revoked, revoked_secret) = stored.invite_raters(count=3)
    with stored.db.write() as tx:
        master_secret = links.create_master_secret(tx)
        links.revoke_links(tx, revoked)
    secrets = {
        "anonymous": "",
        "rater": secret,
        "other rater": other_secret,
        "revoked": revoked_secret,
        "other researcher": StoredRun(stored.db, "other").secret,
        "study link": stored.write(links.open_enrollment),
        "researcher": stored.secret,
        "master": master_secret,
    }
    app = create_app(stored.db, Address())
    urls, routes = app.url_map.bind("localhost"), [*app.url_map.iter_rules()]
    assert {route.endpoint for route in routes} == {"static", *RULES}

    def is_authorized(identity, method, url):
        client, prefix = app.test_client(), app.config["SESSION_COOKIE_NAME"]
        for cookie in "rlhf_rater", f"{prefix}_own", f"{prefix}_master":
            client.set_cookie(cookie, secrets[identity])
        return client.open(url, method=method).status_code != 403

    values = {"run_uid": stored.run.uid, "secret": "invalid", "side": "left", "action": "revoke"}
    values |= {"clip_id": 1, "pair_id": 1, "checkpoint_id": 1}
    page_owners = {rater.uid: {"rater"}, stored.rater.uid: RESEARCHERS, revoked.uid: set()}
    for route in (route for route in routes if route.endpoint != "static"):
        method = "POST" if "POST" in route.methods else "GET"
        for rater_uid in page_owners if "rater_uid" in route.arguments else [rater.uid]:
            values["rater_uid"] = rater_uid
            url = urls.build(route.endpoint, {name: values[name] for name in route.arguments})
            expected = {
                "public": EVERYONE,
                "link": set(),
                "rater": page_owners[rater_uid],
                "researcher as rater": page_owners[rater_uid] & RESEARCHERS,
                "researcher": RESEARCHERS,
            }[RULES[route.endpoint]]
            assert {name for name in secrets if is_authorized(name, method, url)} == expected, url


def test_route_without_a_rule_is_forbidden_to_the_researcher(stored):
    app = create_app(stored.db, Address())
    app.get("/runs/<run_uid>/new")(lambda: "open")
    client = app.test_client()
    client.get(f"/enter/{stored.secret}")
    assert client.get(f"/runs/{stored.run.uid}/").status_code == 200
    assert client.get(f"/runs/{stored.run.uid}/new").status_code == 403


def test_rater_gets_only_leased_videos_on_their_assigned_sides(stored):
    stored.add_pairs(5, video=lambda clip: b"clip %d" % clip)
    StoredRun(stored.db, "other").add_pairs(1)
    page = open_page(stored, stored.invite_raters(count=1)[0][1])
    for pair, lease in zip(page.get_state()["pairs"], stored.list_rows(schema.leases), strict=True):
        clips = [b"clip %d" % (2 * pair["id"] - 1), b"clip %d" % (2 * pair["id"])]
        videos = [page.client.get(pair[side]).data for side in ("left", "right")]
        assert videos == clips[:: -1 if lease.swapped else 1]
    for pair_id in 5, 6:
        assert page.client.get(f"{page.url}pairs/{pair_id}/left.mp4").status_code == 404
    assert open_page(stored).client.get(f"/runs/{stored.run.uid}/clips/11.mp4").status_code == 404


def create_entry_secrets(stored):
    [(_, guest_secret)] = stored.invite_raters(count=1)
    with stored.db.write() as tx:
        return guest_secret, links.create_master_secret(tx), stored.secret


def test_sign_in_moves_the_secret_to_a_cookie_that_scripts_cannot_read(stored):
    for secret in create_entry_secrets(stored):
        entry = open_page(stored, secret).entry
        assert secret not in entry.location
        assert all("HttpOnly" in cookie for cookie in entry.headers.getlist("Set-Cookie"))
        assert "default-src 'self'" in entry.headers["Content-Security-Policy"]


def test_database_contains_no_secret(stored, read_database_bytes):
    secrets = create_entry_secrets(stored)
    for secret in secrets:
        open_page(stored, secret)
    study_secret = stored.write(links.open_enrollment)
    contents = read_database_bytes()
    assert stored.run.uid.encode() in contents
    assert not any(secret.encode() in contents for secret in (*secrets, study_secret))


def test_https_public_url_sets_secure_cookies_and_prefixes_urls(stored):
    stored.add_pairs(1)
    base = "https://lab.example/rlhf"
    client = create_app(stored.db, Address(public_url=base)).test_client()
    entry = client.get(f"/enter/{stored.secret}", base_url=base)
    assert all("Secure" in cookie for cookie in entry.headers.getlist("Set-Cookie"))
    html = client.get(entry.location.removeprefix("/rlhf"), base_url=base).text
    urls = re.findall(r'(?:href|src)="(.+?)"', html)
    assert len(urls) == 6 and all(url.startswith("/rlhf/") for url in urls)


def test_untrusted_host_is_rejected(stored):
    page = open_page(stored)
    assert page.client.get(page.url, headers={"Host": "elsewhere.test"}).status_code == 400


def test_oversized_request_is_rejected(stored):
    page = open_page(stored)
    assert page.post("answer", padding="x" * 5000).status_code == 413
    assert page.submit_form("terms", consent="x" * 2**20).status_code == 413


def test_csrf_token_of_another_session_is_rejected(stored):
    page = open_page(stored)
    page.token = open_page(stored).token  # another browser's
    assert page.post("dismiss").json["reload"]
    assert page.submit_form("invite", count=1).status_code == 400
    assert not stored.read(runs.get_run).dismissed and len(stored.read(raters.list_raters)) == 1


def test_csrf_token_is_valid_after_server_restart(stored):
    page = open_page(stored)
    page.client.application = create_app(stored.db, Address())
    assert page.post("state").status_code == 200


def test_rate_limit_is_per_rater(stored, monkeypatch):
    monkeypatch.setattr("rlhf.labeling_ui.app.RATE_LIMIT", "10/minute")
    (_, first), (_, second) = stored.invite_raters(count=2)
    page = open_page(stored, first)
    assert [page.post("state").status_code for _ in range(10)] == [200] * 8 + [429] * 2
    assert page.client.get(f"/enter/{second}", follow_redirects=True).status_code == 200


def test_root_url_is_forbidden_to_anonymous_users(stored):
    client = create_app(stored.db, Address()).test_client()
    assert client.get("/", follow_redirects=True).status_code == 403


def test_browser_session_outlives_its_link_until_it_expires_or_is_ended(stored, monkeypatch):
    def create_master_secret():
        with stored.db.write() as tx:
            return links.create_master_secret(tx)

    client = open_page(stored, first_secret := create_master_secret()).client
    create_master_secret()  # as a restarted server does
    assert open_page(stored, first_secret).entry.status_code == 403
    assert client.get("/runs/").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(links, "SESSION_SECONDS", 0)
        assert client.get("/runs/").status_code == 403
    with stored.db.write() as tx:
        links.replace_links(tx, stored.rater)
    assert client.get("/runs/").status_code == 403
