"""A ratio means something only if the baseline does the same work."""

import json
import shutil

import pytest
import torch
from click.testing import CliRunner

from benchmarks.__main__ import main
from benchmarks.bench import Figure
from benchmarks.llama_cpp import llama_cpp
from luster.baseline.generate import Generate
from luster.model import reference, turn_format
from luster.model.backbone import load_backbone
from luster.model.script import Ask, Job

OPTIONS = (" the north east;", " the north west;", " the south;", " anywhere at all;")


def jobs(vocabulary):
    def script():
        (area,) = yield (Ask("state", "\nThe area that the user wants is", OPTIONS),)
        if "north" in area.text:
            yield (Ask("database", "\nTwo were found."), Ask("act", "\nThey are in", OPTIONS))
        return (yield (Ask("response", "\nsystem: So you want", limit=3),))

    requests = (
        "A hotel in the north west.",
        "Somewhere to eat in the south, and soon please.",
        "North east!",
    )
    return [Job(vocabulary.prefix([f"\nuser: {request}"]), script()) for request in requests]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_generate_gives_the_reference_tokens_with_its_cache_reused(tiny_backbone, batch_size):
    model, vocabulary = load_backbone(str(tiny_backbone()))
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 10  # so that every token of the context matters
    expected = [reference.decode(model, vocabulary, job).tokens for job in jobs(vocabulary)]
    assert [each.tokens for each in Generate(model, vocabulary, batch_size)(jobs(vocabulary))] == expected


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
def test_llama_cpp_is_given_the_same_model():
    model, vocabulary = load_backbone("HuggingFaceTB/SmolLM2-135M-Instruct")
    expected = [reference.decode(model, vocabulary, job).tokens for job in jobs(vocabulary)]
    with llama_cpp(shutil.which("llama-server"), model, vocabulary, slots=2) as (decode, _):
        assert [each.tokens for each in decode(jobs(vocabulary))] == expected


def test_a_ratio_above_one_is_always_better():
    assert Figure("time", 100, "ms", "peer", 400).ratio == Figure("rate", 8, "turns/s", "peer", 2).ratio == 4
    assert Figure("time", 100, "ms", "absent peer", None).ratio is None


def test_json_has_a_ratio_for_each_baseline_and_a_reason_for_a_missing_one(tiny_checkpoint, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("LUSTER_TEST_DATA", raising=False)
    monkeypatch.setattr("benchmarks.bench._SCRIPTED_DIALOGUES", 2)
    for limit in ("MAX_ACTS", "VALUE_TOKENS", "RESPONSE_TOKENS"):  # an untrained model never stops by itself
        monkeypatch.setattr(turn_format, limit, 2)
    result = CliRunner().invoke(main, ["--json", "--system", "tiny", "--only", "one-user", "--scale", "0.05"])
    assert result.exit_code == 0, result.output
    generate, llama = json.loads(result.stdout)
    assert generate["ratio"] == pytest.approx(generate["baseline_value"] / generate["value"])
    assert llama["ratio"] is None and "--llama-server" in llama["note"]
