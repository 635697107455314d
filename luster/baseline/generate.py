"""The transformers baseline: a `generate` call for each step, with the cache kept between steps and turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache, GenerationConfig, PreTrainedModel

from luster.baseline.steps import accept, token_limit
from luster.model.reference import cache_argument, context_length
from luster.model.script import Job, Transcript
from luster.model.vocabulary import Vocabulary
from luster.model.walk import Walk, common_length

# Conversations wait for one another at each stage, so that a batch holds requests of a similar size.
_STAGES = {"emotion": 0, "domain": 1, "state": 2, "act": 4, "value": 3, "conduct": 5, "response": 6}
_NEARLY_GREEDY = 1e-4


@dataclass
class Row:
    walk: Walk[Any]
    cached: list[int]
    states: list[torch.Tensor]  # each layer's keys and values, [heads, tokens, width]

    @property
    def reusable(self) -> int:
        return common_length(self.cached, self.walk.tokens[:-1])

    @property
    def stage(self) -> tuple[int, bool]:
        # A first act comes after the long database cue, which the later ones should not be padded to.
        ask = self.walk.asks[0]
        return (2, True) if ask.step == "act" and ask.cue else (_STAGES[ask.step], False)


class Generate:
    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary, batch_size: int) -> None:
        self._model, self._vocabulary, self._batch_size = model, vocabulary, batch_size
        self._last: Row | None = None

    def __call__(self, jobs: Sequence[Job[Any]]) -> list[Transcript[Any]]:
        walks = [Walk(job, self._vocabulary, context_length(self._model)) for job in jobs]
        by_length = sorted(walks, key=lambda walk: len(walk.tokens))
        for start in range(0, len(walks), self._batch_size):
            rows = [Row(walk, [], []) for walk in by_length[start : start + self._batch_size]]
            if self._last:
                rows[0].cached, rows[0].states = self._last.cached, self._last.states
            while unfinished := [row for row in rows if not row.walk.transcript]:
                stage = min(row.stage for row in unfinished)
                self._step([row for row in unfinished if row.stage == stage])
            self._last = rows[0]
        return [walk.transcript for walk in walks if walk.transcript]

    @torch.inference_mode()
    def _step(self, rows: list[Row]) -> None:
        end, device, argument = self._vocabulary.end, self._model.device, cache_argument(self._model)
        width = max(len(row.walk.tokens) for row in rows)
        pads = [width - len(row.walk.tokens) for row in rows]
        prompts = [[end] * pad + row.walk.tokens for pad, row in zip(pads, rows, strict=True)]
        rules = Rules([row.walk for row in rows])
        output = self._model.generate(
            torch.tensor(prompts, device=device),
            GenerationConfig(
                max_new_tokens=max(rules.limits),
                do_sample=any(rules.temperatures),
                top_k=0 if any(rules.temperatures) else None,
                eos_token_id=end,
                pad_token_id=end,
                return_dict_in_generate=True,
            ),
            attention_mask=torch.tensor([[0] * pad + [1] * (width - pad) for pad in pads], device=device),
            logits_processor=[rules.mask],
            stopping_criteria=[rules.finished],
            **{argument: self._padded_cache(rows, pads)},
        )
        states = [state for layer in output[argument].layers for state in (layer.keys, layer.values)]
        for index, (row, pad, answer) in enumerate(zip(rows, pads, rules.answers, strict=True)):
            row.cached = row.walk.tokens + answer[:-1]
            row.states = [state[index, :, pad : pad + len(row.cached)] for state in states]
            accept(row.walk, answer)

    def _padded_cache(self, rows: list[Row], pads: list[int]) -> DynamicCache:
        cache = DynamicCache(config=self._model.config)
        width = min(pad + row.reusable for pad, row in zip(pads, rows, strict=True))
        if not width or not all(row.states for row in rows):
            return cache
        padded = []
        for states in zip(*(row.states for row in rows), strict=True):
            padded.append(states[0].new_zeros(len(rows), states[0].shape[0], width, states[0].shape[2]))
            for target, state, pad in zip(padded[-1], states, pads, strict=True):
                target[:, pad:] = state[:, : max(width - pad, 0)]
        for layer, (keys, values) in enumerate(zip(padded[::2], padded[1::2], strict=True)):
            cache.update(keys, values, layer)
        return cache


class Rules:
    """What each row of one call may say, and when it has said enough."""

    def __init__(self, walks: list[Walk[Any]]) -> None:
        self.limits = [token_limit(walk) for walk in walks]
        self.temperatures = [walk.asks[0].temperature for walk in walks]
        self.answers: list[list[int]] = [[] for _ in walks]
        self._nodes, self._done = [walk.node for walk in walks], [False] * len(walks)
        self._vocabulary = walks[0].vocabulary

    def mask(self, _: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scores[:, list(self._vocabulary.banned)] = -torch.inf
        pairs = [(row, token) for row, node in enumerate(self._nodes) if node for token in node.branches]
        if pairs:
            rows, tokens = map(list, zip(*pairs, strict=True))
            kept = scores[rows, tokens]
            scores[list(set(rows))] = -torch.inf
            scores[rows, tokens] = kept
        if any(self.temperatures):
            scores /= scores.new_tensor(self.temperatures).clamp_min(_NEARLY_GREEDY)[:, None]
        return scores

    def finished(self, tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        for row, token in enumerate(tokens[:, -1].tolist()):
            if not self._done[row]:
                self.answers[row].append(token)
                if node := self._nodes[row]:
                    self._nodes[row] = node.branches[token]
                    self._done[row] = len(node.branches[token].options) == 1
                else:
                    self._done[row] = (
                        token == self._vocabulary.end or len(self.answers[row]) == self.limits[row]
                    )
        return torch.tensor(self._done, device=tokens.device)
