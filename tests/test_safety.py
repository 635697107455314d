"""Who can do what: a real server on loopback, with a proxy and another site of the test's own."""

import errno
import http.client
import re
import shutil
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect, sync_playwright

from feedback_db import Store
from luster.arena import chats
from luster.arena.arena import Arena
from luster.arena.limits import RateLimit, TooFast
from luster.arena.problems import explain
from luster.cli import main
from luster.home import home
from luster.replying import replies_waiting
from luster.types import LusterError
from luster.ui import guard, server
from luster.ui.owner import Owner, owner_key
from luster.ui.pages import PAGES
from luster.ui.parts import attachment
from luster.ui.site import build_site
from tests.test_arena import Echoes, Rater

JOIN = "/gradio_api/queue/join"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    listener = server.listen("127.0.0.1", 0)
    port = listener.getsockname()[1]
    arena = Arena(Store(tmp_path_factory.mktemp("safety") / "feedback.db"), Echoes())
    arena.loader.systems |= dict(zip(chats.DEFAULT_PAIR, arena.loader.systems.values(), strict=True))
    arena.loader.system = lambda name: arena.loader.systems[name.partition("@")[0]]
    site = build_site(arena, Owner(private=True))
    uvicorn = server.server_for(site)
    thread = threading.Thread(target=uvicorn.run, args=([listener],), daemon=True)
    thread.start()
    yield SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port, arena=arena, site=site)
    uvicorn.should_exit = True
    thread.join()


@pytest.fixture
def private(running):
    running.site.owner.private = True
    return running


@pytest.fixture
def public(running):
    running.site.owner.private = False
    return running


@pytest.fixture
def visitor():
    with ExitStack() as stack:
        yield lambda url, **headers: stack.enter_context(
            httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)
        )


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://localhost:{site.server_port}"
        site.shutdown()


def silent_proxy(port):
    """It rewrites Host to loopback and adds no header, so that nothing in a request gives it away."""

    def relay(self):
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        upstream = http.client.HTTPConnection("127.0.0.1", port)
        upstream.request(
            self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)), headers
        )
        response = upstream.getresponse()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        with suppress(OSError, http.client.HTTPException):
            while piece := response.read1():
                self.wfile.write(piece)
        upstream.close()

    return serving(relay)


def routes_of(app):
    """Every method and path, with its parameters filled in, through included routers and mounts."""
    for route in iter_route_contexts(app.routes):
        path, mounted = re.sub(r"\{.*?\}", "1", route.path), getattr(route.original_route, "app", None)
        if hasattr(mounted, "routes"):
            yield from ((method, path + rest) for method, rest in routes_of(mounted))
        else:
            yield from ((method, path) for method in route.methods or ["GET"])


def handlers_of(site):
    return site.owner_app.routes[-1].app.get_blocks().fns


def test_every_route_and_handler_of_the_owners_needs_the_key(public, visitor):
    rater = visitor(public.url)
    rater.get("/sign-in")
    routes, handlers = set(routes_of(public.site.owner_app)), handlers_of(public.site)
    assert {("POST", JOIN), ("GET", "/config"), *(("GET", path) for path in PAGES)} <= routes
    assert len(handlers) > 20
    for method, path in routes:
        response = rater.request(method, path)
        if path in PAGES:
            assert response.headers["location"].startswith("/sign-in?"), path
        else:
            assert response.status_code == 401, path
    for index in handlers:
        assert rater.post(JOIN, json={"fn_index": index, "data": [], "session_hash": "x"}).status_code == 401


def test_only_the_raters_routes_and_the_sign_in_are_open(public, visitor):
    paths = {path for _, path in routes_of(public.site.open_app)}
    assert [path for path in paths if not f"{path}/".startswith(guard.OPEN_PATHS)] == []
    assert "/rate/1" in paths
    for path in (
        "/rate/../config",
        "/public/../config",
        "/public/%2e%2e/owner.py",
        "/sign-in/../",
        "//config",
    ):
        connection = http.client.HTTPConnection("127.0.0.1", public.port)  # which leaves the dots in
        connection.request("GET", path)
        assert connection.getresponse().status in (401, 404), path
        connection.close()


def test_the_key_signs_in_one_browser_until_it_signs_out(public, visitor):
    owner, other = visitor(public.url), visitor(public.url)
    for wrong in ("", "é", owner_key()[:-1]):
        assert owner.post("/sign-in", data={"key": wrong}).status_code == 401
    assert owner.get("/config").status_code == 401
    entered = owner.post("/sign-in", data={"key": f" {owner_key()}\n", "then": "//elsewhere.example"})
    assert entered.headers["location"] == "/"
    assert {owner.get(path).status_code for path in PAGES} == {200}
    assert owner.get(f"/gradio_api/file={public.arena.store.connections.path}").status_code == 404
    assert owner.post(JOIN, json={}, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    other.cookies.set("luster_owner", owner.cookies["luster_owner"])
    assert other.get("/config").status_code == 401
    owner.post("/sign-in/out")
    assert owner.get("/config").status_code == 401


def test_the_key_is_kept_for_this_account_alone(fresh_home):
    assert owner_key() == owner_key()
    assert (fresh_home / "owner.key").stat().st_mode & 0o077 == 0
    (fresh_home / "owner.key").write_text("")
    with pytest.raises(LusterError, match="Delete the file"):
        owner_key()


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "study.example"},
        {"Host": "localhost.study.example"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 proxy"},
        {"CF-Connecting-IP": "127.0.0.1"},
    ],
)
def test_on_loopback_only_a_relayed_request_needs_the_key(private, visitor, header):
    owner = visitor(private.url)
    assert owner.get("/theme.css").status_code == 200
    assert owner.get("/theme.css", headers=header).status_code == 401


def test_a_proxy_that_leaves_no_trace_in_the_request_still_needs_the_key(private, visitor):
    with silent_proxy(private.port) as url:
        stranger = visitor(url)
        assert [stranger.get(path).status_code for path in ("/", "/config", "/sign-in")] == [303, 401, 200]
        stranger.post("/sign-in", data={"key": owner_key()})
        assert stranger.get("/theme.css").status_code == 200


def test_strangers_cannot_keep_the_app_searching_for_their_program(private, visitor, monkeypatch):
    searches = []
    monkeypatch.setattr(private.site, "owner", Owner(private=True))
    monkeypatch.setattr("luster.ui.owner.is_owners_program", lambda *ends: searches.append(ends))
    stranger = visitor(private.url)
    assert {stranger.get("/config").status_code for _ in range(30)} == {401}
    assert len(searches) == 21


@pytest.mark.parametrize(
    ("options", "is_private", "address"),
    [
        ([], True, "http://127.0.0.1:"),
        (["--host", "0.0.0.0"], False, "http://lab:"),
        (["--public-url", "https://Study.example/"], False, "https://study.example"),
        (["--share"], False, "https://shared.example"),
    ],
)
def test_each_way_of_letting_others_in_turns_on_the_sign_in(monkeypatch, options, is_private, address):
    built, listen = [], server.listen

    def build(arena, owner):
        built.extend([owner.private, arena.address])
        raise LusterError("Far enough.")

    monkeypatch.setattr(server, "listen", lambda host, port: listen("127.0.0.1", 0))
    monkeypatch.setattr("luster.ui.site.build_site", build)
    monkeypatch.setattr("socket.gethostname", lambda: "lab")
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda *_: "http://shared.example")
    assert "Far enough" in CliRunner().invoke(main, ["app", *options]).stderr
    assert built[0] is is_private
    assert built[1].startswith(address)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_sites_are_refused_and_cannot_replace_the_cookie(private, visitor, headers):
    browser = visitor(private.url, **headers)
    for response in (browser.get("/"), browser.post(JOIN), browser.post("/rate/1/consent")):
        assert response.status_code == 403
        assert "set-cookie" not in response.headers


def test_a_link_from_another_site_opens_a_page_and_nothing_more(private, visitor):
    browser = visitor(private.url, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    page = browser.get("/")
    assert page.status_code == 200
    assert "HttpOnly" in page.headers["set-cookie"]
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert browser.get("/?a=one&b=two").headers["location"] == "/"
    assert browser.get("/config").status_code == browser.post("/").status_code == 403


def test_a_browser_signs_in_and_chats_through_a_proxy_and_another_site_cannot(private):
    def other_site(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(
            f"<form method=post action='{private.url}{JOIN}'><button>Go</button></form>".encode()
        )

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, silent_proxy(private.port) as proxy, serving(other_site) as other:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{proxy}/?a=two&b=one")
        expect(page.get_by_label("Owner's key")).to_be_visible()
        page.goto(f"{proxy}/sign-in#{owner_key()}", wait_until="commit")
        page.wait_for_url(f"{proxy}/", wait_until="commit")
        page.goto(f"{proxy}/?a=two&b=one")
        expect(page.get_by_text("Your goal")).to_be_visible()
        page.get_by_label("Message").fill("Hello")
        page.keyboard.press("Enter")
        expect(page.locator(".response")).to_have_text(["two: Hello", "one: Hello"])
        page.goto(other)
        page.get_by_text("Go").click()
        expect(page.get_by_role("alert")).to_have_text("LUSTER answers only its own pages.")


def test_a_rate_limit_slides_and_forgets():
    now = 0.0
    limit = RateLimit(2, "messages", lambda: now)
    limit.take("ada")
    now = 45.0
    limit.take("ada")
    limit.take("bob")
    with pytest.raises(TooFast, match=r"The limit is 2 messages a minute\. Try again in 15 seconds\."):
        limit.take("ada")
    now = 60.0
    limit.take("ada")
    now = 110.0
    limit.take("eve")
    assert ["ada" in limit, "bob" in limit] == [True, False]


def test_requests_past_a_limit_are_refused_in_words(public, visitor, monkeypatch):
    monkeypatch.setattr(public.site, "_requests", RateLimit(3, "requests"))
    monkeypatch.setattr(public.site, "_browsers", RateLimit(2, "new visitors"))
    rater = visitor(public.url)
    long = rater.post("/sign-in", data={"key": "x" * 70_000})
    assert (long.status_code, long.json()) == (
        413,
        {"problem": "The request is over the limit of 64,000 bytes."},
    )
    *allowed, refused = (rater.get("/sign-in") for _ in range(3))
    assert [response.status_code for response in (*allowed, refused)] == [200, 200, 429]
    assert "3 requests a minute" in refused.json()["problem"]
    assert int(refused.headers["retry-after"]) > 0
    assert [visitor(public.url).get("/sign-in").status_code for _ in range(2)] == [200, 429]
    assert visitor(public.url, **{"X-Forwarded-For": "192.0.2.1"}).get("/sign-in").status_code == 200


def test_messages_past_a_limit_are_refused_and_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(chats, "MESSAGES_A_MINUTE", 2)
    monkeypatch.setattr(chats, "MOST_WAITING", 1)
    ada = Rater(tmp_path / "feedback.db")
    ada.start("two_chats")
    ada.one.may_finish.clear()
    ada.send("First", "a")
    ada.one.streamed.get()
    assert replies_waiting()
    with pytest.raises(TooFast, match="Too many replies are waiting"):
        ada.send("Busy", "b")
    ada.one.may_finish.set()
    ada.settled()
    assert not replies_waiting()
    ada.say("Second", "a")
    with pytest.raises(TooFast, match="2 messages a minute"):
        ada.send("Third")
    assert [sent.text for sent in ada.settled().comparison.messages] == ["First", "Second"]


def test_a_download_on_a_full_disk_is_a_message_and_leaves_nothing():
    paths = []

    def write(path):
        paths.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError) as failure:
        attachment("votes.csv", write)
    assert explain(failure.value).startswith("The disk is full")
    assert not paths[0].parent.exists()


def test_a_rater_is_never_told_where_the_data_is_kept(public, visitor, monkeypatch):
    def fail(*_):
        raise LusterError(f"Could not use {home() / 'feedback.db'}.")

    monkeypatch.setattr("luster.study.rating.Rating.study_at", fail)
    problem = visitor(public.url).get("/rate/any/state").json()["problem"]
    assert problem == "Could not use LUSTER_HOME/feedback.db."
