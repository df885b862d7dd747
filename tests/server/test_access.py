import json
import ssl
import subprocess
import time

import httpx2
import pytest
from fastapi.testclient import TestClient
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from benchmarks.servers import Server
from biatrial.server.application import create_app
from biatrial.server.guard import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES
from tests.support import command, scan_file, truth

PASSWORD = "a long enough phrase"


@pytest.fixture
def team(site):
    for name in ("boss", "ann"):
        command("users", "add", site.studies, name, "--password", PASSWORD)
    return site


def log_in(site, name, password=PASSWORD):
    reply = site.post("/auth/token", data={"username": name, "password": password})
    site.cookies.clear()
    if reply.is_success:
        site.headers["Authorization"] = "{token_type} {access_token}".format(**reply.json())
    return reply.status_code


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example.org"},
        {"X-Forwarded-For": "192.0.2.7"},
    ],
)
def test_without_logins_only_this_machines_own_programs_are_answered(site, headers):
    reply = site.get("/datastore/image?image=phantom-1", headers=headers)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers


def test_with_logins_every_route_needs_one(team):
    assert team.get("/auth/").json()["enabled"]
    routes = team.app.openapi()["paths"]
    closed = [(m, path) for path in routes for m in routes[path] if not path.startswith("/auth/")]
    assert len(closed) > 30
    for method, path in closed:
        assert team.request(method, path, params={"image": "phantom-1"}).status_code == 401, path


def test_a_login_names_the_author_and_ends_with_its_user(team):
    assert log_in(team, "ann") == 200
    assert team.get("/auth/token/valid").status_code == 200
    team.submit("phantom-1", truth(), who="somebody else")
    assert team.revisions("phantom-1")[0]["author"] == "ann"
    database = (team.studies / ".biatrial/state.sqlite").read_bytes()
    assert PASSWORD.encode() not in database
    assert team.headers["Authorization"].split()[1].encode() not in database

    command("users", "remove", team.studies, "ann")
    assert team.get("/info/").status_code == 401
    assert command("users", "list", team.studies).out == "boss\tadmin\n"


@pytest.mark.parametrize(("name", "status"), [("ann", 403), ("boss", 200)])
def test_only_an_admin_chooses_the_model_or_reads_the_log(team, name, status):
    log_in(team, name)
    assert team.post("/api/models/serve?version=1").status_code == status
    assert team.get("/logs/").status_code == status


def test_a_login_lasts_a_week(team, monkeypatch):
    log_in(team, "ann")
    now = time.time()
    for days, status in ((6.9, 200), (7.1, 401)):
        monkeypatch.setattr("time.time", lambda days=days: now + days * 24 * 3600)
        assert team.get("/info/").status_code == status


def test_two_users_never_differ_by_case_alone(team):
    result = command("users", "add", team.studies, "Ann", "--password", PASSWORD)
    assert (result.status, "ann is already a user" in result.err) == (2, True)


def test_turning_logins_off_never_opens_a_server_that_is_on_the_network(team):
    public = TestClient(create_app(team.loop, public=True), "http://localhost")
    command("users", "off", team.studies)
    assert (team.get("/info/").status_code, public.get("/info/").status_code) == (200, 401)


def test_behind_a_proxy_that_ends_tls(team):
    proxied = TestClient(ProxyHeadersMiddleware(team.app, "testclient"), "http://atria.test")
    proxied.headers.update({"Origin": "https://atria.test", "X-Forwarded-Proto": "https"})
    proxied.headers["X-Forwarded-For"] = "192.0.2.7"
    login = proxied.post("/auth/token", data={"username": "ann", "password": PASSWORD})
    assert "Secure" in login.headers["set-cookie"]
    token = {"Authorization": f"Bearer {login.json()['access_token']}"}
    scan = proxied.post("/activelearning/first", headers=token).json()["id"]
    for address, status in (("192.0.2.8", 401), ("192.0.2.7", 200)):
        reply = proxied.get(f"/datastore/image?image={scan}", headers={"X-Forwarded-For": address})
        assert reply.status_code == status


def test_wrong_passwords_are_slowed_down(team):
    statuses = [log_in(team, "ann", "a wrong guess") for _ in range(6)]
    assert statuses == [401] * 5 + [429]
    assert log_in(team, "boss") == 200


def test_slicer_may_download_the_scan_it_was_given_once_and_no_other(team):
    log_in(team, "ann")
    given = team.next()["id"]
    del team.headers["Authorization"]
    downloads = [
        team.get("/datastore/image", params={"image": i}) for i in ("phantom-1", given, given)
    ]
    assert [reply.status_code for reply in downloads] == [401, 200, 401]


def test_a_request_cannot_name_a_server_file_or_store_a_draft_as_final(site):
    params = {"image": str(scan_file(0)), "save_label": True, "label_tag": "final"}
    reply = site.post("/infer/biatrial?image=phantom-1", data={"params": json.dumps(params)})
    assert reply.is_success
    assert site.get("/info/").json()["datastore"]["completed"] == 0
    for path in (
        f"/infer/biatrial?image={scan_file()}",
        "/infer/biatrial?image=../studies/phantom-1",
        "/infer/biatrial?session_id=../*",
    ):
        assert site.post(path).status_code == 404
    assert site.get("/datastore/label?label=phantom-1&tag=../..").status_code == 422
    assert site.get("/ohif/%2e%2e/build.py").status_code == 404


def test_a_training_request_sets_the_minutes_and_nothing_else(site):
    site.submit("phantom-1", truth())
    assert site.post("/train/biatrial?run_sync=true").status_code == 422
    assert site.post("/train/biatrial", json={"minutes": -1}).status_code == 422
    options = {"minutes": 2, "bundle_path": "/somewhere", "gpus": "0", "train_ds": "/x"}
    job = site.post("/train/", json={"biatrial": options}).json()["biatrial"]["result"]
    assert job["request"] == {"model": "biatrial", "minutes": 2}


def test_oversized_requests_are_refused(site):
    claim = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    assert site.put("/datastore/image", headers=claim).status_code == 413
    chunks = (b" " * MAX_REQUEST_BYTES for _ in range(2))
    json_type = {"Content-Type": "application/json"}
    assert site.post("/train/", content=chunks, headers=json_type).status_code == 413


def test_tls(studies, tmp_path):
    files = [str(tmp_path / name) for name in ("cert.pem", "key.pem")]
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    subprocess.run(
        [*request.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    swapped = command("serve", studies, "--tls", *files[::-1])
    assert (swapped.status, "in that order" in swapped.err) == (2, True)
    server, trusted = (
        Server(studies, tmp_path / "log", ("--tls", *files)),
        ssl.create_default_context(cafile=files[0]),
    )
    with subprocess.Popen(server.command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("Viewer: https://")
            assert httpx2.get(f"https://localhost:{server.port}/info/", verify=trusted).is_success
        finally:
            process.terminate()
