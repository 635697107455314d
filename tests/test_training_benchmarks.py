"""A ratio means something only if the baseline does the same work."""

import json
import random

import pytest
import torch
from click.testing import CliRunner

from benchmarks.__main__ import main
from benchmarks.training import _rows
from luster.corpus.scripted import scripted_dialogue
from luster.model import turn_format
from luster.model.backbone import load_backbone
from luster.model.steps import Steps
from trainers.examples import render
from trainers.turns import accumulate_gradients


def test_a_row_per_turn_has_the_loss_of_the_shared_history(tiny_backbone, venues):
    model, vocabulary = load_backbone(str(tiny_backbone()))
    example = render(scripted_dialogue(venues, random.Random(0)), vocabulary, Steps(), False, longest=400)
    assert len(example.tree.branches) > 1
    rows = [{key: torch.tensor([values]) for key, values in row.items()} for row in _rows(example)]
    with torch.no_grad():
        loss = sum(model(**row, num_items_in_batch=len(example.targets)).loss for row in rows)
    assert accumulate_gradients(model, [example]).item() == pytest.approx(loss.item(), abs=1e-4)


def test_the_ppo_row_measures_both_sides(tiny_checkpoint, monkeypatch):
    for limit, value in {"MAX_ACTS": 1, "VALUE_TOKENS": 1, "RESPONSE_TOKENS": 2}.items():
        monkeypatch.setattr(turn_format, limit, value)
    monkeypatch.delenv("LUSTER_TEST_DATA", raising=False)
    result = CliRunner().invoke(main, ["--system", "tiny", "--only", "ppo", "--scale", "0.01", "--json"])
    [figure] = json.loads(result.stdout)
    assert figure["name"] == "PPO samples, 6 for each of 1 contexts"
    assert figure["ratio"] == figure["value"] / figure["baseline_value"]
