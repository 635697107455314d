"""The Training page in a real browser. The test's own process plays the trainer."""

import shutil
import threading
from types import SimpleNamespace

from playwright.sync_api import expect, sync_playwright

from feedback_db.jobs import Jobs
from luster.arena.arena import Arena
from luster.arena.loading import Loader
from luster.feedback import open_store
from luster.jobs import queue
from luster.jobs.files import JOB_VARIABLE
from luster.model.checkpoints import find_checkpoint, register_child
from luster.systems.registry import DEFAULT_SYSTEM
from luster.types import Turn
from luster.ui.owner import Owner
from luster.ui.server import listen, server_for
from luster.ui.site import build_site
from trainers.runs import Run

MARKUP = "<img src=x> **bold**"


def rate(store, count):
    author = store.sign_in("someone")
    chat = store.start_comparison(author, "two_chats", "a", "b")
    for number in range(count):
        [message] = store.add_message(author, chat, "Hello", ["a"])
        store.add_reply(author, message, "a", Turn(response="Hello.").to_json())
        store.rate_reply(author, message, "a", number % 5 + 1)


def walk_through(page, store, monkeypatch):
    jobs = Jobs(store)
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator(".toast-message-text")).to_contain_text("needs 20 ratings or votes")
    rate(store, 20)
    page.get_by_role("button", name="Train my first system").click()
    expect(page.locator("#queue")).to_contain_text("Queued")

    monkeypatch.setenv(JOB_VARIABLE, "luster-first")
    run = Run("luster-first", {}, SimpleNamespace(is_main_process=True))
    try:
        run.sample(lambda conversations: [Turn(response=MARKUP)] * len(conversations))
        for step, reward in enumerate((1, 3, 2), 1):
            run.report(step, step / 4, {"reward": reward})
        trend = page.get_by_role("img", name="Reward by step").locator("polyline").first
        expect(trend).to_have_attribute("points", "0.0,100.0 50.0,0.0 100.0,50.0")
        expect(page.locator(".samples")).to_contain_text(MARKUP)
        register_child(run.name, lambda folder: None, find_checkpoint(DEFAULT_SYSTEM), {})
    finally:
        run.close(finished=True)
    expect(page.locator("#guide a")).to_have_attribute("href", f"/?a=luster-first&b={DEFAULT_SYSTEM}")

    page.get_by_label("Reward", exact=True).click()
    page.get_by_role("option", name="A judge").click()
    page.get_by_label("Judge", exact=True).click()
    page.get_by_role("option", name="far").click()
    page.get_by_label("Budget, in calls").fill("1234")
    expect(page.locator("#outlook")).to_contain_text("at most 1,234 calls to big")
    page.get_by_role("button", name="Start", exact=True).click()
    page.get_by_role("button", name="Stop luster-judge-1").click()
    expect(page.get_by_role("button", name="Resume luster-judge-1")).to_be_visible()
    assert "--budget=1234" in jobs.find("luster-judge-1").command


def test_from_twenty_ratings_to_the_arena_and_a_judges_budget_first(fresh_home, monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda jobs: None)
    monkeypatch.setattr("luster.ui.training_page._POLL_SECONDS", 0.4)
    (fresh_home / "settings.toml").write_text('[endpoints.far]\nurl = "http://127.0.0.1:9/v1"\nmodel = "big"')
    store, listener = open_store(), listen("127.0.0.1", 0)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = server_for(build_site(Arena(store, Loader(), address), Owner(private=True)))
    (serving := threading.Thread(target=server.run, args=([listener],))).start()
    expect.set_options(timeout=60_000)
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(60_000)
            page.goto(f"{address}/training")
            walk_through(page, store, monkeypatch)
    finally:
        server.should_exit = True
        serving.join()
