"""Text to tokens, one piece at a time, so that training and decoding always split it alike."""

from functools import lru_cache

from transformers import PreTrainedTokenizerBase

from luster.model.script import Ask


class Vocabulary:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        self.end: int = tokenizer.eos_token_id
        self.start: int = self.end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
        self.banned = tuple(sorted((special | set(tokenizer.all_special_ids)) - {self.end}))
        self._backend = tokenizer.backend_tokenizer
        self._backend.encode_special_tokens = True  # a user who types "<|im_end|>" has typed text
        self.encode = lru_cache(maxsize=50_000)(self._encode)

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._backend.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: list[int] | tuple[int, ...]) -> str:
        return self._backend.decode(list(tokens), skip_special_tokens=True)

    def prefix(self, pieces: list[str]) -> tuple[int, ...]:
        return (self.start, *(token for piece in pieces for token in self.encode(piece)))

    def answer(self, ask: Ask, text: str) -> tuple[int, ...]:
        return self.encode(text) if ask.options else (*self.encode(text), self.end)
