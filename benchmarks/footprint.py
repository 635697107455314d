"""Start-up time and memory, each measured in a new process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from statistics import median
from typing import Any
from urllib.request import ProxyHandler, build_opener

import psutil

from benchmarks.bench import LOOPBACK, Bench, Figure, free_port, timed
from benchmarks.turns import conversations
from luster.baseline.turns import carried, turn_job
from luster.model.checkpoints import SHIPPED, Checkpoint, checkpoint_names, find_checkpoint
from luster.model.script import Ask, Job, Script
from luster.systems.luster import Luster
from luster.types import Exchange, State

EARLY, LATE = 3, 30
MEMORY_LIMIT_MB = 4000
_LUSTER = "from luster.cli import main; main()"
_LOAD_BACKBONE = "import sys; from luster.model.backbone import load_backbone; load_backbone(*sys.argv[1:])"
_FILLING_TOKENS = 1024


def long_conversations(bench: Bench) -> Iterator[Figure]:
    """The same third turns, by themselves and after 27 exchanges of other dialogues."""
    endings = [d.exchanges[:EARLY] for d in bench.dialogues if len(d.exchanges) >= EARLY][: bench.scaled(11)]
    filler = [exchange for dialogue in bench.dialogues[::-1] for exchange in dialogue.exchanges][
        : LATE - EARLY
    ]
    early = in_new_process(_last_turns, bench.checkpoint, endings)
    late = in_new_process(_last_turns, bench.checkpoint, [(*filler, *ending) for ending in endings])
    yield Figure(f"Time at turn {LATE}, median", late[0], "ms", f"at turn {EARLY}", early[0])
    yield Figure(f"Memory at turn {LATE}", late[1], "MB", f"at turn {EARLY}", early[1])


def start_up(bench: Bench) -> Iterator[Figure]:
    """From starting Python, with every download done."""
    imports = _python("-X", "importtime", "-c", _LUSTER, "--help")
    note = "imports torch" if " torch\n" in imports else "does not import torch"
    yield Figure(
        "luster --help",
        _seconds("-c", _LUSTER, "--help"),
        "s",
        "import torch",
        _seconds("-c", "import torch"),
        note=note,
    )

    question = json.dumps({"messages": [{"role": "user", "content": bench.dialogues[0].exchanges[0].user}]})
    reply = partial(_seconds, "-c", _LUSTER, "reply", bench.checkpoint.name, text=question)
    backbone = _seconds(
        "-c", _LOAD_BACKBONE, *filter(None, [bench.checkpoint.backbone, bench.checkpoint.revision])
    )
    with tempfile.TemporaryDirectory() as empty:
        first_ever, later = reply(NUMBA_CACHE_DIR=empty), reply(NUMBA_CACHE_DIR=empty)
    yield Figure("Start to first reply", later, "s", "load the backbone", backbone)
    yield Figure("The same, the first time on a machine", first_ever, "s", "load the backbone", backbone)

    yield Figure("Start to first page", _first_page(), "s", "import gradio", _seconds("-c", "import gradio"))


def memory(bench: Bench) -> Iterator[Figure]:
    shipped = [each for each in map(find_checkpoint, checkpoint_names()) if each.folder.parent == SHIPPED]
    loaded, filled = in_new_process(_every_system, shipped)
    note = ", ".join(checkpoint.name for checkpoint in shipped)
    yield Figure("Memory, every shipped system", loaded, "MB", "the limit", MEMORY_LIMIT_MB, 1, note=note)
    yield Figure("The same, with every cache full", filled, "MB", "the limit", MEMORY_LIMIT_MB, 1)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def _last_turns(checkpoint: Checkpoint, dialogues: Sequence[Sequence[Exchange]]) -> tuple[float, float]:
    """The median time of a last turn, straight after the one before, and the memory after the first."""
    engine, times, memories = Luster.load(checkpoint).engine, [], []
    for exchanges in dialogues:
        previous: State = {}
        for conversation in list(conversations(exchanges))[-2:]:
            job = turn_job(engine.vocabulary, checkpoint.steps, conversation, previous)
            start = time.perf_counter()
            previous = carried(previous, engine.submit(job).result().result)
        times.append(1000 * (time.perf_counter() - start))
        memories.append(_resident_mb())
    return median(times), memories[0]


def _every_system(checkpoints: list[Checkpoint]) -> tuple[float, float]:
    """Memory after each has made one choice, and after each has read more than its cache holds."""

    def choose() -> Script[Any]:
        return (yield (Ask("domain", ":", (" yes", " no")),))

    engines = [Luster.load(checkpoint).engine for checkpoint in checkpoints]
    for engine in engines:
        engine.submit(Job((engine.vocabulary.start,), choose())).result()
    loaded = _resident_mb()
    for engine in engines:
        tokens = range(engine.cache_tokens // _FILLING_TOKENS + 2)
        for future in [engine.submit(Job((token,) * _FILLING_TOKENS, choose())) for token in tokens]:
            future.result()
    return loaded, _resident_mb()


def _python(*arguments: str, text: str = "", **environment: str) -> str:
    command, settings = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(
        command, input=text, env=settings, capture_output=True, text=True, check=True
    ).stderr


def _seconds(*arguments: str, **more: str) -> float:
    return timed(partial(_python, *arguments, **more))[0]


def _first_page() -> float:
    port = free_port()
    command, start = (
        [sys.executable, "-c", _LUSTER, "app", "--port", str(port), "--no-browser"],
        time.perf_counter(),
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as app:
        try:
            while app.poll() is None:
                with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{LOOPBACK}:{port}/"):
                    return time.perf_counter() - start
                time.sleep(0.05)
        finally:
            app.kill()
    raise RuntimeError("The app stopped before it showed a page.")
