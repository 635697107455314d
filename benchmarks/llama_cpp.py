"""The llama.cpp baseline: its server with the same weights in Q8_0, and a request for each step."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch
from transformers import PreTrainedModel

from benchmarks.bench import LOOPBACK, free_port
from benchmarks.turns import Decoder
from luster.baseline.steps import accept, endings, token_limit
from luster.model.script import Job, Transcript
from luster.model.vocabulary import Vocabulary
from luster.model.walk import Walk

SLOT_TOKENS = 1536
_INSTRUCTIONS = ("AVX512_VNNI", "AVX512", "AVX_VNNI", "AVX2", "NEON", "SSE3")


def write_gguf(model: PreTrainedModel, vocabulary: Vocabulary, path: Path) -> None:
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

    special, ids = {*vocabulary.banned, vocabulary.end}, range(config.vocab_size)
    merges = json.loads(vocabulary.tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")  # never used: prompts are sent as tokens
    writer.add_token_list(vocabulary.tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(vocabulary.start)
    writer.add_eos_token_id(vocabulary.end)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight, kind = parameter.detach().float().cpu(), gguf.GGMLQuantizationType.Q8_0
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring lanes, not halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = kind if weight.dim() == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            str(names.get_name(name, (".weight",))), gguf.quantize(weight.numpy(), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_cpp(
    server: Path, model: PreTrainedModel, vocabulary: Vocabulary, slots: int
) -> Iterator[tuple[Decoder, str]]:
    """A decoder, and the best instructions that the server was built for, on which its speed depends."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        write_gguf(model, vocabulary, weights := Path(folder, "model.gguf"))
        settings = f"--host {LOOPBACK} --port {port} --offline --no-ui --threads {torch.get_num_threads()}"
        # A slot keeps its own prompt cache; copying it out to a second one would only cost time.
        settings += f" --parallel {slots} --ctx-size {slots * SLOT_TOKENS} --cache-ram 0"
        command = [str(server), "--model", str(weights), *settings.split()]
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                while not _is_ready(port):
                    if process.poll() is not None:
                        raise RuntimeError(f"llama.cpp's server stopped: {log.read_text('utf-8')[-1000:]}")
                    time.sleep(0.1)
                built = (name for name in _INSTRUCTIONS if f" {name} = 1".encode() in log.read_bytes())
                yield partial(_decode, port, vocabulary, slots), next(built, "unknown instructions")
            finally:
                process.kill()


def _is_ready(port: int) -> bool:
    with suppress(OSError):
        (connection := HTTPConnection(LOOPBACK, port)).request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def _decode(port: int, vocabulary: Vocabulary, slots: int, jobs: Sequence[Job[Any]]) -> list[Transcript[Any]]:
    free: SimpleQueue[int] = SimpleQueue()
    for slot in range(slots):
        free.put(slot)

    def follow(job: Job[Any]) -> Transcript[Any]:
        # A conversation keeps its slot, and so its cache, for the whole turn.
        walk, slot = Walk(job, vocabulary, SLOT_TOKENS), free.get()
        try:
            while not walk.transcript:
                accept(walk, _complete(port, walk, slot))
        finally:
            free.put(slot)
        return walk.transcript

    with ThreadPoolExecutor(slots) as clients:
        return list(clients.map(follow, jobs))


def _complete(port: int, walk: Walk[Any], slot: int) -> list[int]:
    request = {
        "prompt": walk.tokens,
        "n_predict": token_limit(walk),
        "id_slot": slot,
        "cache_prompt": True,
        "temperature": 0,
        "samplers": ["top_k"],
        "top_k": 1,
        "return_tokens": True,
        "response_fields": ["tokens"],
    }
    if walk.node:
        options = endings(walk.node)
        request["grammar"] = "root ::= " + " | ".join(
            " ".join(f"<[{t}]>" for t in option) for option in options
        )
        request["stop"] = [walk.vocabulary.decode(option) for option in options]
    # A connection each: on one that is kept open, the reply waits for a delayed acknowledgement.
    with closing(HTTPConnection(LOOPBACK, port)) as connection:
        connection.request(
            "POST", "/completion", json.dumps(request).encode(), {"Content-Type": "application/json"}
        )
        reply = json.load(connection.getresponse())
    if "error" in reply:
        raise RuntimeError(f"llama.cpp's server refused a request: {reply['error']}")
    return reply["tokens"]
