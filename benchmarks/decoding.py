"""Turns for one user and for many, by the engine, by transformers and by llama.cpp."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from benchmarks.bench import Bench, Figure, timed
from benchmarks.llama_cpp import llama_cpp
from benchmarks.turns import Decoder, conversations, through
from luster.baseline.generate import Generate
from luster.baseline.turns import carried, turn_job
from luster.model.backbone import load_merged, placed
from luster.model.engine import Engine
from luster.model.script import Job, Transcript
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.types import Conversation, Exchange, State, Turn

TURNS = 30
CONVERSATIONS = 256
CPU_BATCH = 64
LLAMA_CONVERSATIONS = 96  # enough to keep its slots full; all 256 would take a third of the whole run
ENGINE, GENERATE, LLAMA = "engine", "generate", "llama.cpp"


class Contest(NamedTuple):
    model: PreTrainedModel
    vocabulary: Vocabulary
    steps: Steps
    decoders: dict[str, Decoder]
    number_type: str  # of the engine's products
    llama_note: str  # its build, or why it is not among the decoders

    def job(self, conversation: Conversation, previous: State) -> Job[Turn]:
        return turn_job(self.vocabulary, self.steps, conversation, previous)


def one_user(bench: Bench) -> Iterator[Figure]:
    dialogues, left = [], bench.scaled(TURNS)
    for dialogue in bench.dialogues:
        if left > 0:
            dialogues.append(dialogue.exchanges[:left])
        left -= len(dialogue.exchanges)
    yield from _one_user(bench, "One turn, one user, median", dialogues)


def unusual_messages(bench: Bench) -> Iterator[Figure]:
    """Model-written messages unlike the corpus's, with no replies between them, where guesses help least."""
    chats = Path(__file__).with_name("unusual.txt").read_text("utf-8").split("\n\n")
    asides = Turn(response="I see.")
    dialogues = [[Exchange(line, asides) for line in chat.splitlines()[: bench.scaled(6)]] for chat in chats]
    yield from _one_user(bench, "One turn, unusual messages, median", dialogues)


def throughput(bench: Bench) -> Iterator[Figure]:
    """One turn of each conversation, at a random depth. No decoder has seen the history before."""
    generator, count = random.Random(bench.seed), bench.scaled(CONVERSATIONS)
    chosen = [generator.choice(list(conversations(d.exchanges))) for d in bench.dialogues[:count]]
    batch_size = bench.generate_batch or (CPU_BATCH if bench.device.type == "cpu" else count)
    rates, transcripts = {}, {}
    with _contest(bench, batch_size, bench.llama_slots) as contest:
        for name, decode in contest.decoders.items():
            share = chosen[: bench.scaled(LLAMA_CONVERSATIONS)] if name == LLAMA else chosen
            seconds, transcripts[name] = timed(partial(decode, [contest.job(each, {}) for each in share]))
            rates[name] = len(share) / seconds
    name = f"Turns over {len(chosen)} conversations"
    for peer, baseline, must, aim in (
        (GENERATE, f"generate per step, batches of {batch_size}", 3, 6),
        (LLAMA, f"llama.cpp server, Q8_0, {bench.llama_slots} slots", 1.2, 2),
    ):
        note = _note(contest, transcripts, peer)
        yield Figure(name, rates[ENGINE], "turns/s", baseline, rates.get(peer), must, aim, note)
    operations = _operations(contest.model, transcripts[ENGINE]) / len(chosen) * rates[ENGINE]
    for number_type in dict.fromkeys([contest.number_type, str(contest.model.dtype).removeprefix("torch.")]):
        limit = _product_limit(getattr(torch, number_type), bench.device)
        baseline = f"one large {number_type} product in torch"
        yield Figure("Useful matrix work in that run", operations / 1e9, "GOP/s", baseline, limit / 1e9)


def _one_user(bench: Bench, name: str, dialogues: Sequence[Sequence[Exchange]]) -> Iterator[Figure]:
    with _contest(bench, batch_size=1, slots=1) as contest:
        times: dict[str, list[float]] = {decoder: [] for decoder in contest.decoders}
        transcripts: dict[str, list[Transcript[Turn]]] = {decoder: [] for decoder in contest.decoders}
        for exchanges in dialogues:  # they take turns, so that a change in the machine's load hits them alike
            for decoder, decode in contest.decoders.items():
                previous: State = {}
                for conversation in conversations(exchanges):
                    seconds, [transcript] = timed(partial(decode, [contest.job(conversation, previous)]))
                    previous = carried(previous, transcript.result)
                    times[decoder].append(1000 * seconds)
                    transcripts[decoder].append(transcript)
    medians = {decoder: median(values) for decoder, values in times.items()}
    for peer, baseline, must, aim in (
        (GENERATE, "generate per step, cache kept", 4, 8),
        (LLAMA, "llama.cpp server, Q8_0, prompt cache", 1.2, 2),
    ):
        note = _note(contest, transcripts, peer)
        yield Figure(name, medians[ENGINE], "ms", baseline, medians.get(peer), must, aim, note)


@contextmanager
def _contest(bench: Bench, batch_size: int, slots: int) -> Iterator[Contest]:
    """Fresh decoders, each warmed up on two turns that are not measured."""
    model, vocabulary = load_merged(bench.checkpoint)
    model, llama_note = placed(model), _why_no_llama_cpp(bench, model)
    with ExitStack() as stack:
        engine = stack.enter_context(closing(Engine(model, vocabulary)))
        decoders = {ENGINE: through(engine)}
        decoders[GENERATE] = Generate(model, vocabulary, batch_size)
        if bench.llama_server and not llama_note:
            server = llama_cpp(bench.llama_server, model, vocabulary, slots)
            decoders[LLAMA], instructions = stack.enter_context(server)
            llama_note = f"built for {instructions}; "
        contest = Contest(model, vocabulary, bench.checkpoint.steps, decoders, engine.number_type, llama_note)
        for decode in decoders.values():
            decode([contest.job(each, {}) for each in conversations(bench.dialogues[-1].exchanges[:2])])
        yield contest


def _why_no_llama_cpp(bench: Bench, model: PreTrainedModel) -> str:
    if not bench.llama_server:
        return "skipped: llama-server is not on PATH; name it with --llama-server"
    if not find_spec("gguf"):
        return "skipped: the gguf package is not installed"
    if model.config.model_type != "llama" or model.config.rope_parameters["rope_type"] != "default":
        return "skipped: only plain Llama backbones are written to GGUF"
    return ""


def _note(contest: Contest, transcripts: dict[str, list[Transcript[Turn]]], peer: str) -> str:
    """Evidence that the two did the same work."""
    about = contest.llama_note if peer == LLAMA else ""
    if peer not in transcripts:
        return about
    pairs = list(zip(transcripts[ENGINE], transcripts[peer], strict=False))
    same = sum(ours.result.state == theirs.result.state for ours, theirs in pairs)
    ours, theirs = (
        sum(len(each.decisions) for each in side) / len(pairs) for side in zip(*pairs, strict=True)
    )
    return f"{about}same state in {same} of {len(pairs)}; {ours:.1f} and {theirs:.1f} choices a turn"


def _operations(model: PreTrainedModel, transcripts: list[Transcript[Any]]) -> float:
    """In the weight products of the tokens that were kept. Attention and wrong guesses count for nothing."""
    head, embeddings = model.get_output_embeddings().weight, model.get_input_embeddings().weight
    layers = sum(
        w.numel() for w in model.parameters() if w.dim() == 2 and w is not head and w is not embeddings
    )
    tokens = sum(len(transcript.tokens) - 1 for transcript in transcripts)
    free = sum(not decision.allowed for transcript in transcripts for decision in transcript.decisions)
    return 2 * (layers * tokens + head.numel() * free)


def _product_limit(dtype: torch.dtype, device: torch.device) -> float:
    """Operations a second, at best."""
    size = 2048 if device.type == "cpu" else 8192
    left, right = ((torch.randn(size, size, device=device) * 8).to(dtype) for _ in range(2))
    product = torch._int_mm if dtype == torch.int8 else torch.mm
    return 2 * size**3 / min(timed(partial(product, left, right))[0] for _ in range(20))
