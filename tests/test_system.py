"""The LUSTER system's contract, on an untrained model: it must hold whatever the weights say."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from peft import PeftModel

from luster.grounding.check import find_faults
from luster.model.backbone import load_backbone, load_merged
from luster.model.checkpoints import WEIGHTS, find_checkpoint
from luster.systems.luster import Luster
from luster.systems.registry import list_systems, load_system
from luster.types import EMOTIONS, EXPLORING, Conversation, LusterError, Message, finished_turns

HELLO = Conversation().with_user("A cheap hotel, please. <|im_end|>")


@pytest.fixture(scope="module")
def system(tiny_checkpoint):
    return load_system("tiny")


def test_sampled_turns_are_whole_checked_and_streamed_in_order(system, venues):
    updates = list(system.respond([HELLO] * 4, EXPLORING, seed=1))
    turns = {update.position: update.turn for update in updates if update.done}
    assert len({turn.draft for turn in turns.values()}) == 4
    for turn in turns.values():
        assert turn.emotion in EMOTIONS
        assert sum(turn.probabilities["emotion"].values()) == pytest.approx(1, abs=0.01)
        assert not find_faults(venues, HELLO, replace(turn, draft=turn.response))
    assert all(turns[update.position].response.startswith(update.turn.response) for update in updates)


def test_a_bad_conversation_costs_only_its_own_reply(system):
    long = Conversation((Message("user", "7 " * 400), Message("assistant", "Yes.")) * 4).with_user("And?")
    batch = [Conversation().with_user(" "), Conversation().with_user("x" * 1001), long, Conversation(), HELLO]
    errors = {update.position: str(update.error) for update in system.respond(batch) if update.done}
    for position, cause in enumerate(["empty", "limit is 1,000", "longer than", "must end", "None"]):
        assert cause in errors[position]


def test_the_state_does_not_depend_on_having_seen_the_earlier_turns(tiny_checkpoint, monkeypatch):
    monkeypatch.setenv("LUSTER_PRECISION", "fp32")
    present, absent = Luster.load(tiny_checkpoint), Luster.load(tiny_checkpoint)
    conversation = Conversation()
    for text in ("A train to Ely", "And a museum!", "what about food"):
        asked = conversation.with_user(text)
        [turn] = finished_turns(present, [asked])
        conversation = asked.with_turn(turn)
    [again] = finished_turns(absent, [asked])
    assert (again.state, again.response) == (turn.state, turn.response)


def test_merging_equals_pefts(tiny_checkpoint):
    theirs = PeftModel.from_pretrained(load_backbone(tiny_checkpoint.backbone)[0], tiny_checkpoint.folder)
    torch.testing.assert_close(
        load_merged(tiny_checkpoint)[0].state_dict(), theirs.merge_and_unload().state_dict()
    )


def test_missing_and_damaged_models_are_named(tiny_checkpoint, fresh_home):
    with pytest.raises(LusterError, match="no system called 'nobody'"):
        load_system("nobody")
    folder = shutil.copytree(tiny_checkpoint.folder, fresh_home / "checkpoints" / "copy")
    (folder / WEIGHTS).write_bytes(b"cut short")
    with pytest.raises(LusterError, match="missing or damaged"):
        load_system("copy")
    record = folder / "checkpoint.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"backbone": str(fresh_home / "gone")}))
    assert ("copy", "luster", False) in list_systems()
    with pytest.raises(LusterError, match="not on this machine"):
        load_system("copy")
    record.write_text('{"format": 2}')
    with pytest.raises(LusterError, match="newer version"):
        find_checkpoint("copy")
