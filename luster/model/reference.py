"""The plain decoder: one job, one transformers call for each choice. The engine must agree with it."""

import math

import torch
from transformers import PreTrainedModel

from luster.model.script import Job, Result, Transcript
from luster.model.vocabulary import Vocabulary
from luster.model.walk import Choice, Walk, sample_text


@torch.inference_mode()
def decode(model: PreTrainedModel, vocabulary: Vocabulary, job: Job[Result]) -> Transcript[Result]:
    walk = Walk(job, vocabulary, model.config.max_position_embeddings)
    cache, read = None, 0
    while walk.transcript is None:
        unread = torch.tensor([walk.tokens[read:]], device=model.device)
        output = model(unread, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache, read = output.past_key_values, len(walk.tokens)
        walk.take(choose(walk, output.logits[0, -1].float()))
    return walk.transcript


def choose(walk: Walk[Result], logits: torch.Tensor) -> Choice:
    """The walk's next token, given logits over the whole vocabulary."""
    if walk.allowed:
        return walk.choose_option(logits[list(walk.allowed)].tolist())
    logits = logits.clone()
    logits[list(walk.vocabulary.banned)] = -math.inf
    if temperature := walk.asks[0].temperature:
        return sample_text(logits[None], [temperature], [walk.draws(len(walk.tokens))])[0]
    return Choice(int(logits.argmax()), math.nan)
