import json
import math
import random
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

from luster.corpus.scripted import scripted_dialogue
from luster.feedback import open_store
from luster.model.backbone import load_backbone, load_merged
from luster.model.checkpoints import WEIGHTS, checkpoint_names, find_checkpoint
from luster.model.steps import Steps
from luster.systems.registry import load_system
from luster.types import Conversation, LusterError, finished_turns
from tests.test_corpora import multiwoz, save
from tests.test_judge_training import NORTH, correct  # noqa: F401
from tests.test_rl import start  # noqa: F401
from trainers import supervised, turns
from trainers.corrections import corrected_dialogues
from trainers.examples import pieces, render
from trainers.rewards.selection import select_corrections
from trainers.sl import main
from trainers.sl_settings import Settings


@pytest.fixture
def quick(start):  # noqa: F811
    return Settings(backbone=start.backbone, epochs=0.3, batch_size=1, validation_dialogues=0, rank=2)


@pytest.mark.parametrize("start", ["phi3"], indirect=True)
def test_the_paper_preset_learns_on_phi3_and_then_chats(quick, tiny_corpus):
    backbone = ["--backbone", quick.backbone, "--preset", "paper"]
    short = ["--epochs", "1", "--batch-size", "1", "--learning-rate", "0.02", "--validation-dialogues", "1"]
    result = CliRunner().invoke(
        main, ["--data", str(tiny_corpus), "--name", "phi", "--json", *backbone, *short]
    )
    assert result.exit_code == 0, result.output
    curve = json.loads(result.stdout)["validation"]
    assert curve[-1]["loss"] < curve[0]["loss"] < math.log(500) - 0.02  # a uniform guess's loss
    config = json.loads((find_checkpoint("phi").folder / "adapter_config.json").read_bytes())
    assert (config["r"], config["lora_alpha"], sorted(config["target_modules"])) == (
        32,
        32,
        ["o_proj", "qkv_proj"],
    )
    [turn] = finished_turns(load_system("phi"), [Conversation().with_user("Hello")])
    assert turn.response
    assert turn.checkpoint == find_checkpoint("phi").id


def test_an_interrupted_run_resumes_to_the_same_weights(quick, tiny_corpus, monkeypatch):
    whole = supervised.train(tiny_corpus, "whole", quick)
    step, steps = turns.accumulate_gradients, []

    def interrupted(*arguments):
        steps.append(1)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(turns, "accumulate_gradients", interrupted)
    with pytest.raises(KeyboardInterrupt):
        supervised.train(tiny_corpus, "halves", quick)
    assert "halves" not in checkpoint_names()
    with pytest.raises(LusterError, match="different rank"):
        supervised.train(tiny_corpus, "halves", replace(quick, rank=4))
    halves = supervised.train(tiny_corpus, "halves", quick)
    assert len(steps) == whole.training["dialogues_seen"] + 1
    torch.testing.assert_close(load_file(halves.folder / WEIGHTS), load_file(whole.folder / WEIGHTS))


def test_a_continuation_without_emotion_names_its_parent(quick, tiny_corpus):
    parent = supervised.train(tiny_corpus, "first", replace(quick, epochs=0.05))
    child = supervised.train(tiny_corpus, "second", replace(quick, epochs=0.05, emotion=False), parent)
    [turn] = finished_turns(load_system("second"), [Conversation().with_user("Hello")])
    assert (child.parent, turn.emotion, turn.conduct) == (parent.id, None, None)
    assert "rank" in parent.training["settings"] and "rank" not in child.training["settings"]
    with pytest.raises(LusterError, match="none is ever overwritten"):
        supervised.train(tiny_corpus, "First", quick)


def test_a_corpus_with_no_emotions_trains_a_plain_system_and_says_why_no_other(quick, tmp_path):
    def train(*options):
        return CliRunner().invoke(main, ["--data", str(corpus), "--name", "plain", *options])

    corpus = save(tmp_path / "MultiWOZ_2.1.zip", multiwoz())
    for asked in (["--emotion"], ["--from", "luster-base-emotion"]):
        refused = train(*asked)
        assert refused.exit_code == 1
        assert "no emotion labels" in refused.stderr and "--no-emotion" in refused.stderr
    assert "This run trains a system like luster-base" in train("--backbone", quick.backbone).stderr
    assert find_checkpoint("plain").steps == Steps("luster", emotional=False)


def test_a_record_may_gain_keys_but_not_lose_them_or_be_of_a_later_format(start):  # noqa: F811
    saved = json.loads((record := start.folder / "checkpoint.json").read_bytes())
    record.write_text(json.dumps(saved | {"licence": "any"}))
    assert find_checkpoint("start") == start
    for content, cause in (
        (saved | {"format": 2}, "newer version"),
        ({"format": 1}, "damaged"),
        ("", "damaged"),
    ):
        record.write_text(json.dumps(content))
        with pytest.raises(LusterError, match=cause):
            find_checkpoint("start")


def test_a_stacked_adapter_changes_the_steps_and_starts_from_its_parent(quick, tiny_corpus):
    parent = supervised.train(
        tiny_corpus, "first", replace(quick, epochs=0.05, learning_rate=0.5, emotion=False)
    )
    options = ["--from", "first", "--preset", "small", "--kind", "delex", "--epochs", "0.05"]
    options += ["--rank", "1", "--learning-rate", "1e-9", "--validation-dialogues", "0"]
    result = CliRunner().invoke(main, ["--data", str(tiny_corpus), "--name", "top", *options])
    assert result.exit_code == 0, result.output
    child = find_checkpoint("top")
    assert (child.steps, child.stack()) == (Steps("delex", emotional=False), [parent, child])
    torch.testing.assert_close(load_merged(child)[0].state_dict(), load_merged(parent)[0].state_dict())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--kind modular", "needs a tracker"),
        ("--feedback", "No rater has corrected"),
        ("--stack", "give --from"),
        ("--name rules", "A system called rules exists"),
        ("--from luster-base --kind modular --emotion", "reads no emotion"),
        ("--from luster-base --rank 4", "Add --stack"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(fresh_home, tiny_corpus, options, cause):
    result = CliRunner().invoke(main, ["--data", str(tiny_corpus), "--name", "never", *options.split()])
    assert result.exit_code != 0
    assert cause in result.stderr


def test_a_dialogue_that_is_cut_up_to_fit_memory_has_the_same_gradient(tiny_backbone, venues, monkeypatch):
    model, vocabulary = load_backbone(str(tiny_backbone()))
    model = get_peft_model(model, LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False))
    example = render(scripted_dialogue(venues, random.Random(1)), vocabulary, Steps(), False, 2048)
    trained, gradients = [each for each in model.parameters() if each.requires_grad], []
    for tokens in (example.tree.size, example.tree.size // 2):
        monkeypatch.setattr(turns, "_CPU_ROOM", 70 * 2 * 32 * tokens)
        model.zero_grad()
        turns.accumulate_gradients(model, [example])
        gradients.append([each.grad.clone() for each in trained])
    sizes = [piece.tree.size for piece in pieces(example, tokens)]
    assert len(sizes) > 1 and max(sizes) <= tokens
    torch.testing.assert_close(*gradients)


def test_a_correction_is_learned_with_no_corpus_and_is_recorded(start, correct):  # noqa: F811
    correct(state=NORTH)
    options = ["--feedback", "--from", "start", "--name", "mended", "--learning-rate", "0.02"]
    result = CliRunner().invoke(main, [*options, "--scripted-share", "0", "--batch-size", "1"])
    assert result.exit_code == 0, result.output
    mended = find_checkpoint("mended")
    assert mended.training["labels"]["ids"] == [[1, 1]]
    [dialogue] = corrected_dialogues(select_corrections(open_store()))
    losses = []
    for model, vocabulary in map(load_merged, mended.stack()):
        example = render(dialogue, vocabulary, Steps(), False, 1024)
        losses.append(turns.validate(model, [example])["loss"])
    assert len(example.tree.branches) == 1  # the turn before it is only history
    assert losses[1] < losses[0] - 0.05
