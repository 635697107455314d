"""Speed may not change answers: the engine against the plain reference, and against its own failures."""

import copy
import gc
import os
import random
import subprocess
import sys
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from luster.model import reference
from luster.model.backbone import load_backbone
from luster.model.engine import Engine, network, torch_network
from luster.model.engine.int8 import network as int8_network
from luster.model.script import Ask, Job
from luster.types import LusterError

SENTENCE = "I need a cheap hotel in the north with free parking for two nights from Friday please"
WORDS = SENTENCE.split()
AREAS = (" north;", " north east;", " north west;", " south;", " the very centre;", ";")
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 2.0, 3.0], "long_factor": [4.0, 5.0, 6.0]}
ARCHITECTURES = {
    "llama": ("llama", SIZES),
    "qwen2": ("qwen2", SIZES),
    "phi3": (
        "phi3",
        SIZES
        | {
            "original_max_position_embeddings": 400,
            "rope_parameters": LONGROPE | {"partial_rotary_factor": 0.75},
        },
    ),
    "gpt2": ("gpt2", {"hidden_size": 32, "num_attention_heads": 2}),
    "mamba": ("mamba", {"hidden_size": 16}),
    "wide": (
        "llama",
        {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 2, "num_key_value_heads": 1},
    ),
}
needs_avx2 = pytest.mark.skipif(not network.processor_has_int8(), reason="the int8 kernels need AVX2")


@pytest.fixture(scope="module")
def vocabulary(tiny_backbone):
    return load_backbone(str(tiny_backbone()))[1]


@pytest.fixture(scope="module")
def models(vocabulary):
    """Two-layer models with weights large enough for every token of the context to matter."""
    made = {}

    def make(name):
        if name not in made:
            architecture, sizes = ARCHITECTURES[name]
            tokens = {
                "vocab_size": len(vocabulary.tokenizer),
                "bos_token_id": 1,
                "eos_token_id": 2,
                "pad_token_id": 2,
            }
            shape = {"num_hidden_layers": 2, "max_position_embeddings": 512, "initializer_range": 0.2}
            torch.manual_seed(0)
            config = AutoConfig.for_model(architecture, **tokens, **shape, **copy.deepcopy(sizes))
            made[name] = AutoModelForCausalLM.from_config(config).eval()
        return made[name]

    return make


def turn(temperature=0.0, guesses=(None, None, None), on_text=None):
    area, name, again = yield (
        Ask("state", "\narea:", AREAS, guess=guesses[0]),
        Ask("state", " name:", limit=3, guess=guesses[1]),
        Ask("state", " area:", AREAS, guess=guesses[2]),
    )
    yield (Ask("database", f"\ndatabase: 3 found in{area.text} " + " ".join(WORDS)),)
    act, reply = yield (
        Ask("act", "\nactions:", AREAS, temperature=temperature),
        Ask("response", "\nsystem:", limit=4, temperature=temperature, on_text=on_text),
    )
    return area, name, again, act, reply


def prefixes(vocabulary, count, longest=150):
    """Histories that end before, on and after page boundaries, and that extend one another."""
    generator = random.Random(0)
    histories = [
        vocabulary.prefix([f" {word}" for word in generator.choices(WORDS, k=longest)]) for _ in range(2)
    ]
    lengths = [1, 63, 64, 65, 128, *(generator.randint(2, longest) for _ in range(count))][:count]
    return [histories[index % 3 % 2][:length] for index, length in enumerate(lengths)]


def jobs(vocabulary, count, temperature=0.0, samples=1, **more):
    return [
        Job(prefix, turn(temperature, **more), seed)
        for prefix in prefixes(vocabulary, count)
        for seed in range(samples)
    ]


def run(engine, batch):
    return [future.result(60) for future in [engine.submit(job) for job in batch]]


def tokens(transcripts):
    return [transcript.tokens for transcript in transcripts]


def count_rows(engine, monkeypatch):
    """The number of tokens in each pass from now on."""
    passes, forward = [], engine._scheduler._network
    read = forward.read
    monkeypatch.setattr(
        forward, "read", lambda feeds: passes.append(sum(len(f.tokens) for f in feeds)) or read(feeds)
    )
    return passes


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "phi3", "gpt2", "mamba"])
@pytest.mark.parametrize("temperature", [0.0, 0.9])
def test_fp32_equals_the_reference_alone_and_in_a_batch(models, vocabulary, architecture, temperature):
    model, count = models(architecture), 7 if architecture in ("llama", "phi3") else 2
    expected = [reference.decode(model, vocabulary, job) for job in jobs(vocabulary, count, temperature, 2)]
    together = run(Engine(model, vocabulary), jobs(vocabulary, count, temperature, 2))
    engine = Engine(model, vocabulary)
    alone = [engine.submit(job).result() for job in jobs(vocabulary, count, temperature, 2)]
    assert tokens(together) == tokens(alone) == tokens(expected)
    for got, wanted in zip(together, expected, strict=True):
        assert [decision[:4] for decision in got.decisions] == [decision[:4] for decision in wanted.decisions]
        assert got.result[0].probabilities == pytest.approx(wanted.result[0].probabilities, abs=1e-4)


def test_recorded_log_probabilities_are_those_of_one_plain_forward_pass(models, vocabulary):
    model = models("llama")
    for transcript in run(Engine(model, vocabulary), jobs(vocabulary, 3, 0.7, samples=3)):
        sampled = [decision for decision in transcript.decisions if decision.temperature]
        rows = torch.tensor([decision.position - 1 for decision in sampled])
        logits = model(torch.tensor([transcript.tokens]), logits_to_keep=rows).logits[0].detach()
        assert {decision.step for decision in sampled} == {"act", "response"}
        for decision, row in zip(sampled, logits, strict=True):
            allowed = decision.allowed or sorted(set(range(len(row))) - set(vocabulary.banned))
            chances = (row[list(allowed)] / 0.7).log_softmax(0)
            chosen = chances[allowed.index(transcript.tokens[decision.position])]
            assert decision.log_probability == pytest.approx(chosen.item(), abs=1e-3)


def test_right_guesses_save_passes_and_wrong_ones_change_nothing(models, vocabulary, monkeypatch):
    def attempt(guesses):
        engine = Engine(models("llama"), vocabulary)
        passes = count_rows(engine, monkeypatch)
        return engine.submit(Job(prefixes(vocabulary, 2)[1], turn(0.9, guesses), 5)).result(), len(passes)

    plain, plain_passes = attempt((None, None, None))
    right, right_passes = attempt([answer.text for answer in plain.result[:3]])
    wrong, _ = attempt((" north west;", " a name that is far too long", "not an option"))
    assert plain.tokens == right.tokens == wrong.tokens
    assert right_passes < plain_passes


def test_a_prefix_is_read_once_across_turns_and_samples(models, vocabulary, monkeypatch):
    engine = Engine(models("llama"), vocabulary)
    passes = count_rows(engine, monkeypatch)
    history = vocabulary.prefix([f" {word}" for word in random.Random(1).choices(WORDS, k=300)])

    def one_choice():
        return (yield (Ask("act", ":", (" yes", " no"), temperature=1.0),))

    with engine._stepping:  # so that they all arrive together
        batch = [Job(history[:length], one_choice(), seed) for length in (100, 200) for seed in range(6)]
        futures = [engine.submit(job) for job in batch]
    wait(futures)
    engine.submit(Job(history[:300], one_choice())).result()
    assert 300 < sum(passes) < 330


@needs_avx2
def test_int8_answers_depend_on_nothing_but_the_job(models, vocabulary, monkeypatch):
    model = models("wide")
    engine = Engine(model, vocabulary)
    assert engine.number_type == "int8"
    alone = [engine.submit(job).result() for job in jobs(vocabulary, 9, 0.9, samples=2)]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    guesses = (" south;", " hotel", ";")
    together = run(Engine(model, vocabulary), jobs(vocabulary, 9, 0.9, samples=2, guesses=guesses))
    assert repr(together) == repr(alone)  # every probability, to the last bit


def test_fp32_can_be_chosen_where_int8_is_the_default(models, vocabulary, monkeypatch):
    model = models("wide")
    expected = tokens(reference.decode(model, vocabulary, job) for job in jobs(vocabulary, 3, 0.9))
    assert tokens(run(Engine(model, vocabulary, int8=False), jobs(vocabulary, 3, 0.9))) == expected
    monkeypatch.setenv("LUSTER_PRECISION", "fp32")
    assert tokens(run(Engine(model, vocabulary), jobs(vocabulary, 3, 0.9))) == expected


@needs_avx2
def test_int8_and_bf16_stay_close_to_fp32_on_the_real_backbone():
    model, vocabulary = load_backbone("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = vocabulary.prefix(
        [f"\nuser: {' '.join(WORDS[start:])}.\nsystem: Which area?" for start in range(5)]
    )
    with torch.no_grad():
        exact = model(torch.tensor([text])).logits[0, -40:].log_softmax(-1)
        for forward in (int8_network.Int8Network(model), torch_network.TorchNetwork(model.bfloat16())):
            forward.read([network.Feed(text[:-40], 0, [3, 1], 0)])
            hidden = forward.read([network.Feed(text[-40:], len(text) - 40, [3, 1], 40)])
            rounded = torch.as_tensor(forward.logits(hidden)).log_softmax(-1)
            assert (exact.exp() * (exact - rounded)).sum(-1).mean() < 0.01


@pytest.mark.parametrize("architecture", ["llama", "wide"])
def test_a_cache_far_too_small_for_the_batch_changes_nothing(models, vocabulary, monkeypatch, architecture):
    expected = tokens(run(Engine(models(architecture), vocabulary), jobs(vocabulary, 8, 0.9, samples=4)))
    monkeypatch.setattr(torch_network, "CACHE_BYTES", 0)
    monkeypatch.setattr(int8_network, "CACHE_BYTES", 0)
    monkeypatch.setattr(int8_network, "PASS_ROWS", 50)
    monkeypatch.setattr("luster.model.engine.scheduler._pages_wanted", lambda stream: 0)
    engine = Engine(models(architecture), vocabulary)
    assert tokens(run(engine, jobs(vocabulary, 8, 0.9, samples=4))) == expected
    engine.close()
    assert engine._scheduler._pages.available == 512 // network.PAGE + 2  # none has leaked


@pytest.mark.parametrize("architecture", ["llama", "wide", "gpt2"])
def test_refreshed_weights_answer_as_a_new_engine_would(models, vocabulary, architecture):
    model = copy.deepcopy(models(architecture))
    engine = Engine(model, vocabulary)
    before = tokens(run(engine, jobs(vocabulary, 3)))
    changed = copy.deepcopy(model).requires_grad_(False)
    weights = {
        name: weight.neg_()
        for name, weight in changed.named_parameters()
        if ".0." in name and weight.dim() == 2
    }
    engine.refresh(weights)
    after = tokens(run(engine, jobs(vocabulary, 3)))
    assert before != after == tokens(run(Engine(changed, vocabulary), jobs(vocabulary, 3)))


@pytest.mark.parametrize("architecture", ["llama", "wide", "gpt2"])
def test_a_failure_costs_only_its_own_job(models, vocabulary, architecture):
    def broken(at_once):
        if not at_once:
            yield (Ask("act", ":", AREAS),)
        raise KeyError("in the script")

    engine = Engine(models(architecture), vocabulary)
    expected = tokens(run(engine, jobs(vocabulary, 3)))
    prefix = prefixes(vocabulary, 2)[1]
    failing = [
        (Job((prefix * 9)[:500], turn()), LusterError),
        (Job(prefix * 9, turn()), LusterError),
        (Job(prefix, broken(True)), KeyError),
        (Job(prefix, broken(False)), KeyError),
        (Job(prefix, turn(on_text=lambda text: 1 / 0)), ZeroDivisionError),
    ]
    futures = [(engine.submit(job), kind) for job, kind in failing]
    assert tokens(run(engine, jobs(vocabulary, 3))) == expected
    assert all(isinstance(future.exception(60), kind) for future, kind in futures)
    assert "512 tokens" in str(futures[0][0].exception())


@pytest.mark.parametrize("architecture", ["llama", "wide"])
def test_a_job_may_fill_the_whole_context(models, vocabulary, architecture):
    def script():
        return (yield (Ask("response", "", limit=3),))

    engine = Engine(models(architecture), vocabulary)
    assert len(engine.submit(Job((5,) * 508, script())).result().tokens) == engine.context_length == 512


def test_the_engine_recovers_from_a_failed_pass(models, vocabulary, monkeypatch):
    engine = Engine(models("llama"), vocabulary)
    expected = tokens(run(engine, jobs(vocabulary, 3)))
    with monkeypatch.context() as patch:
        patch.setattr(torch_network.TorchNetwork, "logits", lambda *_: [][0])
        assert isinstance(engine.submit(jobs(vocabulary, 1)[0]).exception(60), IndexError)
    assert tokens(run(engine, jobs(vocabulary, 3))) == expected


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_cancelling_and_closing_stop_jobs_that_have_begun(models, vocabulary, architecture):
    def endless(begun):
        while True:
            yield (Ask("act", "", AREAS),)
            begun.set()
            resume.wait()

    engine, resume = Engine(models(architecture), vocabulary), threading.Event()
    future = engine.submit(Job((1,), endless(begun := threading.Event())))
    begun.wait()
    assert future.cancel()
    resume.set()
    assert wait([future], 60).done
    assert len(run(engine, jobs(vocabulary, 2))) == 2

    futures = [engine.submit(job) for job in jobs(vocabulary, 200)]
    engine.close()
    assert not wait(futures, 60).not_done
    with pytest.raises(CancelledError):
        futures[-1].result()
    with pytest.raises(LusterError, match="closed"):
        engine.submit(jobs(vocabulary, 1)[0])


def test_threads_and_engines_may_run_side_by_side(models, vocabulary):
    engines = [Engine(models("wide"), vocabulary) for _ in range(2)]
    expected = tokens(run(Engine(models("wide"), vocabulary), jobs(vocabulary, 6, 0.9)))
    with ThreadPoolExecutor(4) as callers:
        answers = callers.map(lambda engine: tokens(run(engine, jobs(vocabulary, 6, 0.9))), engines * 2)
    assert list(answers) == [expected] * 4


def test_an_engine_that_nobody_holds_finishes_and_is_freed(models, vocabulary):
    engine = Engine(models("llama"), vocabulary)
    with engine._stepping:
        future, thread, alive = engine.submit(jobs(vocabulary, 1)[0]), engine._thread, weakref.ref(engine)
    del engine
    thread.join()
    gc.collect()
    assert future.result().result and alive() is None


@needs_avx2
def test_an_older_processor_answers_alike_and_exits_cleanly_with_jobs_under_way(models, vocabulary, tmp_path):
    models("wide").save_pretrained(tmp_path)
    vocabulary.tokenizer.save_pretrained(tmp_path)
    program = """
import sys, threading
from luster.model.backbone import load_backbone
from luster.model.engine import Engine
from luster.model.script import Ask, Job
def script(limit, on_text=None):
    yield (Ask("response", ":", limit=limit, on_text=on_text),)
model, vocabulary = load_backbone(sys.argv[1])
print(Engine(model, vocabulary).submit(Job(tuple(range(20, 120)), script(8))).result().tokens)
for int8 in (True, False):
    engine, begun = Engine(model, vocabulary, int8), threading.Event()
    for token in range(20, 200):
        engine.submit(Job((token,), script(400, lambda text: begun.set())))
    begun.wait()
"""
    only_avx2 = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-c", program, tmp_path]
    finished = subprocess.run(command, env=only_avx2, capture_output=True, text=True, timeout=300)
    assert (finished.returncode, finished.stderr) == (0, "")

    def script():
        yield (Ask("response", ":", limit=8),)

    [here] = run(Engine(models("wide"), vocabulary), [Job(tuple(range(20, 120)), script())])
    assert finished.stdout.strip() == str(here.tokens)
