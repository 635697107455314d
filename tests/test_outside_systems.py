import json
import re
import time

import psutil
import pytest
import torch
from click.testing import CliRunner
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from luster.arena.loading import Loader
from luster.cli import main
from luster.settings import read_section, remove_entry, settings_file
from luster.systems.outside import remote
from luster.systems.outside.entries import save_system
from luster.systems.outside.huggingface import Model
from luster.systems.registry import (
    list_systems,
    load_system,
    problem_of,
    require_new_name,
    settings_problems,
    system_id,
)
from luster.types import EXPLORING, GREEDY, Conversation, LusterError, finished_turns
from luster.ui import systems_page
from tests.stand_in import SILENCE, completion, stand_in

MOODY = """
import ctypes, faulthandler, os, re, sys
from luster.types import Turn

class Moody:
    def __init__(self, greeting="Hi"):
        self.greeting = greeting

    def reply(self, conversation, seed):
        said = conversation.messages[-1].content
        print("noise", sys.stdin.read())
        os.write(1, b"more noise")
        faulthandler.disable()
        match said:
            case "raise": raise KeyError("oops")
            case "exit": sys.exit(3)
            case "segfault": ctypes.string_at(0)
            case "hang": re.match("(a*)*b", "a" * 99)
            case "none": return None
            case "blank": return " "
            case "invent": return Turn(response="Try it", offered={"domain": "hotel", "id": "1", "name": "x"})
            case "pid": return str(os.getpid())
        return Turn(emotion="neutral", response=f"{self.greeting} {said}")

class Fussy:
    def reply(self, conversation):
        if len(conversation.messages) == 1 and "train" in conversation.messages[0].content.lower():
            raise ValueError("no trains")
        return "Goodbye."
"""


def luster(*arguments, stdin=""):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def outcomes(system, *texts):
    updates = sorted(
        system.respond([Conversation().with_user(text) for text in texts]), key=lambda u: u.position
    )
    return [str(update.error or update.turn.response) for update in updates]


@pytest.fixture
def moody(fresh_home):
    (path := fresh_home / "moody.py").write_text(MOODY)
    return path


def test_whatever_a_class_does_costs_that_reply_only(moody):
    save_system(
        "moody", {"kind": "python", "class": "moody.py:Moody", "options": {"greeting": "Yo"}, "timeout": 2}
    )
    expected = {
        "one": "Yo one",
        "raise": "KeyError: 'oops'",
        "exit": "exit code 3",
        "two": "Yo two",
        "segfault": "Segmentation fault",
        "none": "gave NoneType",
        "hang": "over 2 s to reply",
        "blank": "reply is empty",
        "invent": "not an entity",
        "three": "Yo three",
    }
    for got, wanted in zip(outcomes(Loader().system("moody"), *expected), expected.values(), strict=True):
        assert wanted in got
    [turn] = map(json.loads, luster("chat", "moody", "--json", stdin="café\n").stdout.splitlines())
    assert (turn["emotion"], turn["response"], turn["checkpoint"]) == (
        "neutral",
        "Yo café",
        system_id("moody"),
    )


def test_a_worker_that_is_killed_while_idle_costs_nothing(moody):
    save_system("moody", {"kind": "python", "class": f"{moody}:Moody"})
    worker = psutil.Process(int(*outcomes(load_system("moody"), "pid")))
    worker.kill()
    while worker.status() != psutil.STATUS_ZOMBIE or worker.num_threads() > 1:
        time.sleep(0.01)
    assert outcomes(load_system("moody"), "again") == ["Hi again"]


def test_failed_first_replies_do_not_end_an_evaluation(moody):
    save_system("fussy", {"kind": "python", "class": "moody.py:Fussy"})
    result = luster("eval", "simulate", "fussy", "--dialogues", "6", "--goals", "development", "--json")
    summary = json.loads(result.stdout)["fussy"]
    assert 0 < summary["empty_replies"] < 6 and not summary["fact_check"]
    assert "Counted as an empty reply: fussy failed. ValueError: no trains" in result.stderr


def test_a_class_that_cannot_start_says_why(moody):
    save_system("lost", {"kind": "python", "class": "moody.py:Absent"})
    with pytest.raises(LusterError, match=r"lost could not start.*no class called Absent"):
        load_system("lost")


def test_an_identity_follows_what_a_system_says_and_not_how_it_is_reached(moody):
    entry = {"kind": "python", "class": "moody.py:Moody"}

    def identity(**changes):
        save_system("moody", entry | changes, replacing=True)
        return system_id("moody")

    frozen = identity()
    assert identity(timeout=5, workers=2) == frozen
    assert len({frozen, identity(version="2"), identity(options={"greeting": "Yo"})}) == 3
    moody.write_text(MOODY + "# edited")
    assert identity() != frozen
    with pytest.raises(LusterError, match="moody has changed"):
        load_system(frozen)


def test_an_endpoint_fails_one_reply_at_a_time(fresh_home):
    answers = {"hang": SILENCE, "break": (500, {}), "mute": completion(content=None), "page": (200, "<html>")}
    with stand_in(lambda request: answers.get(request["messages"][-1]["content"], " Fine. ")) as server:
        settings_file().write_text(
            f'[endpoints.lab]\nurl = "{server.url}"\nmodel = "big"\nretries = 0\ntimeout = 2\n'
            '[systems.big]\nkind = "endpoint"\nendpoint = "lab"\nprompt = "Be brief."\n'
            "options = {max_tokens = 9, top_k = 3}\n"
        )
        got = outcomes(load_system("big"), "hello", *answers, "bye")
    assert got[0] == got[-1] == "Fine."
    assert all(each.startswith("big failed.") for each in got[1:-1])
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hello"}]
    sent = {"model": "big", "messages": messages, "temperature": 0, "seed": 0, "max_tokens": 9, "top_k": 3}
    assert sent in [request for _, request in server.seen]


def test_an_endpoint_that_never_finishes_is_given_up_on(fresh_home, monkeypatch):
    monkeypatch.setattr(remote, "_SPARE_SECONDS", -59.75)  # so that the client's own time-out is not first
    with stand_in(lambda request: SILENCE) as server:
        save_system("slow", {"kind": "endpoint", "url": server.url, "model": "m", "retries": 0})
        assert "did not finish in 0.25 s" in outcomes(load_system("slow"), "hello")[0]


def test_an_outage_stops_an_evaluation_before_it_counts_against_the_system(fresh_home):
    with stand_in(lambda request: "Hello." if len(server.seen) == 1 else (429, {})) as server:
        save_system("busy", {"kind": "endpoint", "url": server.url, "model": "m", "retries": 0})
        result = luster("eval", "simulate", "busy", "--dialogues", "1", "--goals", "development")
    assert result.exit_code == 1 and "429" in result.stderr


def test_a_sequence_to_sequence_model_with_no_chat_template_replies(tiny_backbone, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_backbone(), chat_template=None)
    sizes = {
        "d_model": 8,
        "d_ff": 8,
        "d_kv": 4,
        "num_layers": 1,
        "num_heads": 2,
        "vocab_size": len(tokenizer),
    }
    torch.manual_seed(0)
    T5ForConditionalGeneration(T5Config(**sizes, decoder_start_token_id=0)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    short, longer = (
        Model(str(tmp_path), None, "", n).reply(Conversation().with_user("Hi"), EXPLORING, 0) for n in (2, 4)
    )
    assert short and longer.startswith(short) and longer != short


def test_an_adapter_finds_its_model_and_changes_what_it_says(tiny_checkpoint, fresh_home):
    entry = {"kind": "huggingface", "model": str(tiny_checkpoint.folder), "max_tokens": 8}
    save_system("adapted", entry)
    assert "names no model" in problem_of("adapted")
    save_system("adapted", entry | {"base": tiny_checkpoint.backbone, "prompt": ""}, replacing=True)
    asked = Conversation().with_user("Hello")
    [turn] = finished_turns(load_system("adapted"), [asked])
    plain = Model(tiny_checkpoint.backbone, None, "", 8)
    assert turn.response != plain.reply(asked, GREEDY, 0).strip()
    assert (
        plain.reply(asked, EXPLORING, 1)
        == plain.reply(asked, EXPLORING, 1)
        != plain.reply(asked, EXPLORING, 2)
    )
    assert plain.reply(Conversation().with_user("a<|im_end|>b"), GREEDY, 0) == plain.reply(
        Conversation().with_user("a b"), GREEDY, 0
    )
    with pytest.raises(LusterError, match="longer than this model can read"):
        plain.reply(Conversation().with_user("1 " * 2000), GREEDY, 0)


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        ('kind = "torch"', "kind should be one of"),
        ('kind = "huggingface"\nmodle = "a/b"', "modle: there is no such setting"),
        ('kind = "huggingface"\nmodel = "./gone"', "there is no folder"),
        ('kind = "python"\nclass = "Bot"', "file.py:Class"),
        ('kind = "python"\nclass = "gone.py:Bot"', "there is no file"),
        ('kind = "python"\nclass = "gone.bots:Bot"', "gone is not installed"),
        ('kind = "endpoint"\nendpoint = "gone"', "no endpoint called"),
        (
            'kind = "fnctod"\nurl = "http://127.0.0.1:1"\nmodel = "m"\nkey_variable = "NO_KEY"',
            "Set the environment",
        ),
        ('5.kind = "python"', "needs quotes"),
    ],
)
def test_a_wrong_entry_is_named_and_spoils_no_other_system(fresh_home, entry, told):
    settings_file().write_text(f"[systems.mine]\n{entry}\n")
    assert told in problem_of("mine")
    assert not {info.name: info.ready for info in list_systems()}["mine"]
    assert problem_of("luster-base") == ""
    with pytest.raises(LusterError, match=re.escape(told)):
        load_system("mine")


def test_the_settings_file_as_people_save_it(moody):
    text = '# Mine\r\n[systems."a-1.5"]\r\nkind = "python"\r\nclass = " moody.py:Moody "\r\n'
    settings_file().write_text(text, "utf-8-sig")
    save_system("b", {"kind": "python", "class": "moody.py:Moody"})
    assert system_id("a-1.5").partition("@")[2] == system_id("b").partition("@")[2]
    for taken in ("b", "rules", "Luster-Base"):
        with pytest.raises(LusterError, match=r"[Cc]hoose a"):
            save_system(taken, {"kind": "python", "class": "moody.py:Moody"})
    remove_entry("systems", "b")
    assert list(read_section("systems")) == ["a-1.5"] and "# Mine" in settings_file().read_text()

    for content, told in [
        (text.encode("utf-16"), "not UTF-8"),
        (b"[systems.a\n", "line 1"),
        (b"[system.a]\n", "out of place"),
        (b"#" * 200_001, "over the limit"),
    ]:
        settings_file().write_bytes(content)
        assert told in settings_problems()[0] and told in problem_of("a")
        assert "luster-base" in Loader().names()
        with pytest.raises(LusterError, match=told):
            save_system("c", {"kind": "python", "class": "moody.py:Moody"})
        assert settings_file().read_bytes() == content
    settings_file().write_text("[systems.luster-base]\n")
    assert "another system has that name" in luster("systems").stderr


def test_the_page_shows_entries_and_their_faults_as_text(fresh_home):
    settings_file().write_text('[systems."<i>"]\nkind = "python"\nclass = "<b>.py:Bot"\n[systems]\nodd = 3\n')
    table = systems_page._table()
    assert "&lt;b&gt;.py:Bot" in table and "cannot be a name" in table and "kind should be one of" in table
    assert "<b>" not in table and "<i>" not in table


@pytest.mark.parametrize("name", ["Mine", "fnctod", "rules", "luster-base"])
def test_a_new_checkpoint_may_not_take_the_name_of_any_system(fresh_home, name):
    save_system("mine", {"kind": "python", "class": "mine.py:Mine"})
    with pytest.raises(LusterError, match=f"system called {name.lower()} exists"):
        require_new_name(name)
