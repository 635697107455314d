"""Any causal or sequence-to-sequence model, from the history straight to a reply. It runs in a worker."""

import re
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import logging

from luster.model.hardware import best_device, best_dtype
from luster.model.reference import context_length
from luster.systems.outside.prompting import chat_messages
from luster.types import Conversation, LusterError, Sampling


class Model:
    def __init__(self, folder: str, adapter: str | None, prompt: str, max_tokens: int) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self._prompt, self._max_tokens = prompt, max_tokens
        # An adapter that was trained with its own tokens or template comes with its tokenizer.
        own_tokenizer = adapter and Path(adapter, "tokenizer_config.json").exists()
        safe = {"trust_remote_code": False}
        self._tokenizer = AutoTokenizer.from_pretrained(adapter if own_tokenizer else folder, **safe)
        self._seq2seq = AutoConfig.from_pretrained(folder, **safe).is_encoder_decoder
        loader, device = AutoModelForSeq2SeqLM if self._seq2seq else AutoModelForCausalLM, best_device()
        model = loader.from_pretrained(folder, dtype=best_dtype(device), use_safetensors=True, **safe)
        self._room = context_length(model)
        if adapter:
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, adapter)
        self._model = model.to(device).eval()
        self._special = re.compile("|".join(map(re.escape, self._special_tokens())) or "(?!)")

    def _special_tokens(self) -> list[str]:
        return [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]

    def reply(self, conversation: Conversation, sampling: Sampling, seed: int) -> str:
        # A user who types "<|im_end|>" must not end their turn with it.
        messages = [
            message | {"content": self._special.sub(" ", message["content"])}
            for message in chat_messages(self._prompt, conversation.messages)
        ]
        tokenizer, templated = self._tokenizer, bool(self._tokenizer.chat_template)
        if templated:
            text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        else:
            text = (
                "".join(f"{message['role']}: {message['content']}\n" for message in messages) + "assistant:"
            )
        tokens = tokenizer(text, add_special_tokens=not templated, return_tensors="pt").input_ids
        if (room := self._room - tokens.shape[1]) < 1:
            raise LusterError("The conversation is longer than this model can read. Start a new one.")
        temperature = sampling.response_temperature
        torch.manual_seed(seed)
        [written] = self._model.generate(
            input_ids=tokens.to(self._model.device),
            attention_mask=torch.ones_like(tokens, device=self._model.device),
            max_new_tokens=min(self._max_tokens, room),
            do_sample=temperature > 0,
            **({"temperature": temperature} if temperature else {}),
            # With no template, a model goes on to write the user's next line.
            **({} if templated or self._seq2seq else {"stop_strings": "\n", "tokenizer": tokenizer}),
        )
        return tokenizer.decode(written[0 if self._seq2seq else tokens.shape[1] :], skip_special_tokens=True)
