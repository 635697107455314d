import json
import math
import zipfile
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

from luster.model.checkpoints import WEIGHTS, checkpoint_names, find_checkpoint
from luster.systems.registry import load_system
from luster.types import Conversation, LusterError, finished_turns
from trainers import supervised
from trainers.sl import main
from trainers.sl_settings import Settings


@pytest.fixture
def quick(tiny_backbone, fresh_home):
    return Settings(backbone=str(tiny_backbone()), epochs=0.3, batch_size=1, validation_dialogues=0, rank=2)


def test_the_paper_preset_learns_on_phi3_and_then_chats(tiny_backbone, tiny_corpus, fresh_home):
    backbone = ["--backbone", str(tiny_backbone("phi3")), "--preset", "paper"]
    short = ["--epochs", "1", "--batch-size", "1", "--learning-rate", "0.02", "--validation-dialogues", "1"]
    result = CliRunner().invoke(
        main, ["--data", str(tiny_corpus), "--name", "phi", "--json", *backbone, *short]
    )
    assert result.exit_code == 0, result.output
    curve = json.loads(result.stdout)["validation"]
    assert curve[-1]["loss"] < curve[0]["loss"] < math.log(49152) - 0.02  # a uniform guess's loss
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
    step, steps = supervised.accumulate_gradients, []

    def interrupted(*arguments):
        steps.append(1)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(supervised, "accumulate_gradients", interrupted)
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
    with pytest.raises(LusterError, match="none is ever overwritten"):
        supervised.train(tiny_corpus, "First", quick)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot be read"), ("{", "cannot be read"), ("[{}]", "unified format"), ("[]", "no dialogues")],
)
def test_a_damaged_archive_is_named(tmp_path, content, cause):
    (archive := tmp_path / "data.zip").write_bytes(b"PK cut short")
    if content:
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("dialogues.json", content)
    result = CliRunner().invoke(main, ["--data", str(archive), "--name", "never"])
    assert result.exit_code == 1
    assert cause in result.stderr
