import ast
import importlib.util
import json
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import openai
import pytest
import uvicorn
from click.testing import CliRunner
from platformdirs import user_cache_path

from luster.cli import main
from luster.server import api, convlab_agent
from luster.server.convlab_agent import LusterAgent
from luster.systems.outside.entries import save_system
from luster.systems.registry import load_system
from luster.systems.rules import follow_rules
from luster.types import Act, Conversation, LusterError, Turn, Update, finished_turns
from luster.world import tables
from luster.world.bookings import is_taken
from luster.world.venues import load_venues

KEY = "a-secret-of-the-lab"
DETAILS = {"book day": "friday", "book people": "2", "book time": "19:00"}
MEANT = {
    "A hotel in the north": [Act("inform", "hotel", "area", "north")],
    "Book Royal Spice": [
        Act("book", "restaurant"),
        *(Act("inform", "restaurant", *wish) for wish in ({"name": "royal spice"} | DETAILS).items()),
    ],
    "What was the reference?": [Act("request", "restaurant", "ref")],
    "A taxi, please": [
        Act("inform", "taxi", *wish)
        for wish in {"departure": "royal spice", "destination": "ely", "leave at": "21:00"}.items()
    ],
    "Bye": [Act("bye", "general")],
}


class Desk:
    """The rule policy, on the real database. It keeps the conversations that it is given."""

    name, checkpoint = "desk", "desk@1"

    def __init__(self):
        self.seen = []

    def respond(self, conversations, sampling, seed):
        [conversation] = conversations
        self.seen.append(conversation)
        if conversation.messages[-1].content == "fail":
            yield Update(0, Turn(), True, LusterError("It failed."))
            return
        acts = [MEANT[text] for role, text in conversation.messages if role == "user"]
        turn = follow_rules(load_venues(), conversation, acts)
        yield Update(0, replace(turn, response=turn.response[:4]))
        yield Update(0, turn, True)


@contextmanager
def serving(*served, key=""):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(api.build_api(served, key), log_level="error", ws="none"))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def desk(monkeypatch):
    desk = Desk()
    monkeypatch.setattr(api, "load_system", lambda name: desk)
    return desk


@pytest.fixture
def url(desk):
    with serving("desk") as url:
        yield url


def user(text):
    return {"role": "user", "content": text}


def ask(url, messages, model="desk", **request):
    return openai.OpenAI(base_url=url, api_key=KEY).chat.completions.create(
        model=model, messages=messages, **request
    )


def directly(*texts):
    conversation = Conversation()
    for text in texts[:-1]:
        conversation = conversation.with_user(text)
        conversation = conversation.with_turn(*finished_turns(Desk(), [conversation]))
    return conversation.with_user(texts[-1])


def test_a_real_system_answers_alike_whole_streamed_and_in_process(tiny_checkpoint):
    [turn] = finished_turns(load_system("tiny"), [Conversation().with_user("I need a hotel")])
    messages = [
        {"role": "developer", "content": "Ignored"},
        user([{"type": "text", "text": "I need a hotel"}]),
    ]
    with serving() as url:
        listed = [model.id for model in openai.OpenAI(base_url=url, api_key=KEY).models.list()]
        whole, chunks = ask(url, messages, "tiny"), list(ask(url, messages, "tiny", stream=True))
    assert "tiny" in listed and "fnctod" not in listed
    assert whole.system_fingerprint == tiny_checkpoint.id
    assert whole.choices[0].message.content == turn.response
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == turn.response
    assert chunks[-1].choices[0].finish_reason == "stop"
    for sent in (whole.choices[0].message.turn, chunks[-1].choices[0].delta.turn):
        assert replace(Turn.from_json(sent), probabilities=turn.probabilities) == turn


@pytest.mark.parametrize("stream", [False, True])
def test_offers_and_bookings_are_kept_for_a_client_that_sends_back_only_words(desk, url, stream):
    messages = []
    for text in MEANT:
        answer = ask(url, messages := [*messages, user(text)], stream=stream)
        pieces = [each.choices[0].delta.content or "" for each in answer] if stream else []
        assert not stream or len(list(filter(None, pieces))) == 2
        messages.append(
            {"role": "assistant", "content": "".join(pieces) or answer.choices[0].message.content}
        )
    assert desk.seen[-1] == directly(*MEANT) and len(desk.seen[-1].bookings) == 2
    ask(url, [*messages[:2], user("Bye")])
    assert desk.seen[-1].offered and not desk.seen[-1].bookings  # a fork from before the booking


def test_a_booking_outlives_the_server(desk, url):
    asked = [user("Book Royal Spice")]
    booked = ask(url, asked).choices[0].message
    with serving("desk") as restarted:
        ask(restarted, [*asked, booked, user("Bye")])
        assert desk.seen[-1] == directly("Book Royal Spice", "Bye")
        words = [*asked, {"role": "assistant", "content": booked.content}]
        for text in ("A hotel in the north", "What was the reference?"):
            words += [user(text), answer := ask(restarted, [*words, user(text)]).choices[0].message]
    assert answer.turn["database"]["status"] == "made" and not answer.turn["booking"]
    assert booked.turn["booking"]["reference"] in answer.content


def test_one_luster_is_an_endpoint_of_another_with_its_internals(url, fresh_home):
    save_system("far", {"kind": "endpoint", "url": url, "model": "desk"})
    [turn] = finished_turns(load_system("far"), [asked := directly("Book Royal Spice")])
    assert turn.booking and replace(turn, checkpoint="rules") == finished_turns(Desk(), [asked])[0]


def test_bad_requests_and_failures_are_errors_of_the_client(desk, url):
    invented = {"role": "assistant", "content": "x", "turn": {"offered": {"domain": "moon"}}}
    for messages, request, error, told in [
        ([user("Bye")], {"model": "other"}, openai.NotFoundError, "There are: desk"),
        ([], {}, openai.BadRequestError, "must end with"),
        ([user("x" * 1001)], {}, openai.BadRequestError, "limit is 1,000"),
        ([user("Bye")] * 201, {}, openai.BadRequestError, "limit is 200"),
        ([user([{"type": "image_url"}])], {}, openai.BadRequestError, "only text"),
        ([invented, user("Bye")], {}, openai.BadRequestError, "not an entity"),
        ([user("Bye")], {"n": 2}, openai.BadRequestError, "n: Input should be 1"),
        ([user("fail")], {}, openai.InternalServerError, "It failed"),
        ([user("fail")], {"stream": True}, openai.APIError, "It failed"),
    ]:
        with pytest.raises(error, match=told):
            list(ask(url, messages, **request))
    assert len(desk.seen) == 2  # and neither was tried again


def test_no_web_page_and_no_stranger_can_drive_it(desk, url):
    body = json.dumps({"model": "desk", "messages": [user("Bye")]})

    def status(url, headers, body=body):
        headers = {"Content-Type": "application/json"} | headers
        return httpx.post(f"{url}/chat/completions", content=body, headers=headers).status_code

    for headers in [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example.org"},
        {"X-Forwarded-For": "192.0.2.1"},
    ]:
        assert status(url, headers) == 403
    assert (status(url, {"Content-Type": "text/plain"}), status(url, {}, "{")) == (415, 400)
    assert status(url, {}, body + " " * api.MAX_REQUEST_BYTES) == 413
    with serving("desk", key=KEY) as keyed:
        assert (status(keyed, {}), status(keyed, {"Authorization": "Bearer guess"})) == (401, 401)
        assert not desk.seen
        assert status(keyed, {"Authorization": f"Bearer {KEY}", "Host": "lab.example.org"}) == 200
    refused = CliRunner().invoke(main, ["serve", "--host", "0.0.0.0"], env={api.KEY_VARIABLE: None})
    assert refused.exit_code == 1 and api.KEY_VARIABLE in refused.stderr


@pytest.fixture
def bi_session(tmp_path, monkeypatch):
    """ConvLab's own class, from its one file. Importing the package would download and run more code."""
    if not (source := user_cache_path("luster-tests") / "convlab_session.py").exists():
        with tarfile.open(tables._download(tmp_path)) as archive:
            source.write_bytes(archive.extractfile("convlab-3.0.1/convlab/dialog_agent/session.py").read())
    monkeypatch.setitem(sys.modules, "convlab.dialog_agent.agent", SimpleNamespace(Agent=object))
    spec = importlib.util.spec_from_file_location("session", source)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.BiSession


def test_convlabs_session_drives_the_agent_and_its_evaluator_can_read_the_booking(bi_session, url, venues):
    user_agent, evaluator = Mock(), Mock()
    user_agent.response.side_effect = [*MEANT, "Bye"]
    user_agent.is_terminated.side_effect = [False] * 4 + [True, False]
    taken = next(seed for seed in range(999) if is_taken(seed, "restaurant", DETAILS))
    session = bi_session(agent := LusterAgent("desk", url, seed=taken), user_agent, evaluator=evaluator)
    assert agent.nlg is not None and not agent.return_semantic_acts  # so ConvLab's loops exchange text
    said, acts = [""], []
    for _ in MEANT:
        said.append(session.next_turn(said[-1])[0])
        acts.append(agent.get_out_da())

    [row] = [at for at, row in enumerate(tables.load_tables()["restaurant"]) if row["name"] == "royal spice"]
    assert re.findall(r"\b[0-9A-Z]{8}\b", " ".join(said)) == [f"{row:08}"] * 2
    assert acts[1][-2:] == [["book", "restaurant", "", ""], ["inform", "restaurant", "ref", f"{row:08}"]]
    assert ["inform", "restaurant", "ref", f"{row:08}"] in acts[2] and ["book", "taxi", "", ""] in acts[3]
    # The session hands over the state a turn late, when the user has heard of the booking.
    state = evaluator.add_sys_da.call_args_list[2].args[1]
    assert DETAILS.items() <= state["restaurant"].items() and state["train"]["book people"] == ""
    assert agent.dst.state["terminated"] and set(agent.dst.state["booked"]) == {"restaurant", "taxi"}

    session.init_session()
    session.next_turn("")
    assert len(agent.state_return()["history"]) == 2 and not agent.dst.state["booked"]


def test_the_agent_is_one_file_of_the_standard_library(url, tmp_path):
    ast.parse(Path(convlab_agent.__file__).read_text("utf-8"), feature_version=(3, 8))
    shutil.copy(convlab_agent.__file__, tmp_path)
    code = f"from convlab_agent import *; print(LusterAgent('desk', {url!r}, None, True).response('Bye'))"
    printed = subprocess.check_output([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == "[['bye', 'general', '', '']]"
