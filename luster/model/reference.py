"""The plain decoder: one job, one transformers call for each choice. The engine must agree with it."""

import inspect
import math
from typing import Any

import torch
from transformers import PreTrainedModel

from luster.model.script import Job, Result, Transcript
from luster.model.vocabulary import Vocabulary
from luster.model.walk import Choice, Walk, sample_text

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by architecture and transformers release
_UNLIMITED = 1 << 20


def decode(model: PreTrainedModel, vocabulary: Vocabulary, job: Job[Result]) -> Transcript[Result]:
    walk, reader = Walk(job, vocabulary, context_length(model)), Reader(model)
    while walk.transcript is None:
        walk.take(reader.choose(walk))
    return walk.transcript


def context_length(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or _UNLIMITED


def cache_argument(model: PreTrainedModel) -> str:
    parameters = inspect.signature(model.forward).parameters
    return next((name for name in _CACHE_NAMES if name in parameters), _CACHE_NAMES[0])


class Reader:
    """Follows one walk, with the model's own cache."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model, self._argument = model, cache_argument(model)
        self._cache: dict[str, Any] = {}
        self._read = 0

    @torch.no_grad()
    def choose(self, walk: Walk[Any]) -> Choice:
        unread = torch.tensor([walk.tokens[self._read :]], device=self._model.device)
        output = self._model(unread, use_cache=True, logits_to_keep=1, **self._cache)
        if (cache := output.get(self._argument)) is not None:
            self._cache, self._read = {self._argument: cache}, len(walk.tokens)
        logits = output.logits[0, -1].float()
        if walk.allowed:
            return walk.choose_option(logits[list(walk.allowed)].tolist())
        logits[list(walk.vocabulary.banned)] = -math.inf
        if walk.asks[0].temperature:
            return sample_text(logits[None], [walk])[0]
        return Choice(int(logits.argmax()), math.nan)
