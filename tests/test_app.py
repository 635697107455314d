"""The app as a user starts it, with the shipped systems, in a real browser."""

import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from feedback_db import HUMAN, LabelCount, Store
from luster.cli import main
from luster.model.checkpoints import find_checkpoint, register_child

APP = Path(__file__).parent.parent / "app.py"
PATIENCE_MS = 240_000  # the first reply waits for the backbone's download
MARKUP = "<img src=//example.invalid/x.png> **bold** ${1+1}"


class App:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, APP, "--port", str(self.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.url in self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def app(tmp_path_factory, venue_file):
    app = App()
    app.home = tmp_path_factory.mktemp("app")
    shutil.copy(venue_file, app.home)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUSTER_HOME", str(app.home))
        app.start()
        yield app
        app.kill()


@pytest.fixture(scope="module")
def client(app):
    with httpx.Client(base_url=app.url, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_what_the_pages_do_not_use_is_closed(app, client):
    for path in (
        "/monitoring",
        "/gradio_api/info",
        "/gradio_api/runs",
        f"/gradio_api/file={app.home}/feedback.db",
    ):
        assert client.get(path).status_code == 404
    for path in ("upload", "run/predict", "call/predict", "component_server"):
        assert client.post(f"/gradio_api/{path}").status_code == 404
    assert client.post("/gradio_api/queue/join", json={"data": ["x" * 5_000_000]}).status_code == 413
    assert client.get("/config").json()["analytics_enabled"] is False


def test_chat_rate_reload_and_a_second_browser(app, browser):
    requested, statuses = [], set()

    def visit(address):
        page = browser.new_context().new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requested.append(request.url))
        page.on("response", lambda response: statuses.add(response.status))
        page.goto(address)
        expect(page.get_by_text("Your goal")).to_be_visible()
        return page

    def say(text):
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")

    def pressed():
        return page.locator("button[aria-pressed=true]")

    page = visit(app.url)
    expect(page).to_have_title("Arena · LUSTER")
    say("x" * 1001)
    expect(page.get_by_text("the limit is 1,000")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("x" * 1001)

    expect(page.get_by_label("System A")).to_have_value("luster")
    expect(page.get_by_label("System B")).to_have_value("luster-base-emotion")
    page.goto(f"{app.url}/?a=luster&b=luster-base")  # which has no emotion or conduct to show
    expect(page.get_by_label("System B")).to_have_value("luster-base")
    page.get_by_label("Two chats").check()
    expect(page.get_by_text("Each system has its own conversation")).to_be_visible()
    say("I am looking for a cheap restaurant in the centre.")
    expect(page.locator(".reply.saved")).to_have_count(2)
    expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator(".reply.a .feeling")).to_have_count(2)
    expect(page.locator(".reply.b .feeling")).to_have_count(0)
    expect(page.locator(".reply .state")).to_have_count(2)

    page.get_by_label("Satisfaction with reply B").get_by_label("2, Dissatisfied").press("Enter")
    page.get_by_label("Satisfaction with conversation A").get_by_label("5, Very satisfied").click()
    page.get_by_label("Which system did better overall?").get_by_text("A is better").click()
    expect(pressed()).to_have_text(["2", "5", "A is better"])
    page.get_by_label("Comment").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Comment saved")).to_contain_text(MARKUP)
    if sys.platform == "linux":  # a limit on file size makes writes fail as a full disk does
        server = psutil.Process(app.process.pid)
        limits = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        page.get_by_label("Satisfaction with reply A").get_by_label("4, Satisfied").click()
        expect(page.get_by_text("The disk is full")).to_be_visible()
        expect(pressed()).to_have_text(["2", "5", "A is better"])
        server.rlimit(psutil.RLIMIT_FSIZE, limits)
    store = Store(app.home / "feedback.db")
    assert store.label_counts() == [LabelCount(HUMAN, 1, 1, 0, 1, 1)]
    [cookie] = page.context.cookies()
    [stored] = store.recent_comparisons(store.sign_in(cookie["value"]))
    replies = [message.replies[message.thread].response for message in stored.messages]
    assert all(replies)

    page.reload()
    expect(pressed()).to_have_text(["2", "5", "A is better"])
    expect(page.locator(".response")).to_have_text(replies)
    expect(page.get_by_label("Comment")).to_have_value(MARKUP)
    expect(page.get_by_label("Two chats")).to_be_checked()
    expect(page.get_by_text("of 20 labels")).to_contain_text("3 of 20")

    first, page = page, visit(page.url)
    expect(page.get_by_text("There is no such conversation.")).to_be_visible()
    assert "cheap restaurant" not in page.content()
    page.get_by_label("System B").click()
    page.get_by_role("option", name="luster", exact=True).click()
    expect(page.get_by_text("This system faces itself")).to_be_visible()
    say(f"I need a hotel. {MARKUP}")
    expect(page.locator(".said p")).to_have_text(f"I need a hotel. {MARKUP}")
    page.locator(".vote.open, .reply.both").wait_for()
    if page.locator(".vote.open").count():  # two samples are now and then the same
        page.locator(".vote").get_by_text("B is better").click()
        expect(page.locator(".reply.b")).to_contain_text("Continues")
    page.close()

    assert max(statuses) < 400
    first.goto("about:blank")
    app.kill()
    app.start()
    page = first
    page.goto(app.url)
    expect(pressed()).to_have_text(["2", "5", "A is better"])
    expect(page.locator(".response")).to_have_text(replies)
    assert "I need a hotel" not in page.content()
    assert [url for url in requested if not url.startswith((app.url, "data:", "blob:"))] == []


def test_the_systems_page_says_where_each_checkpoint_came_from(fresh_home):
    from luster.ui.systems_page import _table

    child = register_child("mine", lambda folder: None, find_checkpoint("luster-base"), {})
    table = _table()
    assert f"Trained on {child.created[:10]}, from luster-base<" in table and "Comes with LUSTER" in table


def test_a_taken_port_is_explained(app):
    ended = CliRunner().invoke(main, ["app", "--port", str(app.port)])
    assert ended.exit_code == 1
    assert f"Error: Cannot listen on 127.0.0.1, port {app.port}: Address already in" in ended.stderr


def test_building_every_page_imports_nothing_slow(fresh_home):
    script = (
        "import sys; from luster.ui.server import *; from luster.ui.site import build_site;"
        "build_site(Arena(open_store(), Loader()), Owner(True)); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "luster.ui.results_page" in loaded
    assert not loaded & {"torch", "transformers", "scipy", "sklearn", "matplotlib", "openai", "evalica"}


def test_ctrl_c_ends_the_app_cleanly(app):
    app.process.send_signal(signal.SIGINT)
    assert app.process.wait() == 0
