"""The process in which a user's class runs. Requests come as pickles, and answers go as lines of JSON."""

import faulthandler
import importlib.util
import inspect
import json
import os
import pickle
import pkgutil
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from luster.types import Conversation, LusterError, Sampling, Turn, finished_turns


def work() -> None:
    # The pipes move aside, so that the class may print and read as it likes.
    asked, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable()
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(asked, requests), daemon=True).start()
    system = None
    while True:
        timeout, arguments = requests.get()
        faulthandler.dump_traceback_later(timeout, exit=True)  # it works even if C code holds the GIL
        try:
            if system is None:
                system, result = _make(*arguments), None
            else:
                result = _reply(system, *arguments).to_json()
            line = json.dumps({"result": result}, ensure_ascii=False, allow_nan=False).encode()
        except LusterError as error:
            line = json.dumps({"error": _brief(str(error))}).encode()
        except Exception as error:
            traceback.print_exc()
            line = json.dumps({"error": _brief(f"{type(error).__name__}: {error}")}).encode()
        except SystemExit as error:
            os._exit(error.code if isinstance(error.code, int) else 1)  # without waiting for its threads
        faulthandler.cancel_dump_traceback_later()
        answers.write(line + b"\n")
        answers.flush()


def _listen(asked: BinaryIO, requests: SimpleQueue[Any]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(asked))
    os._exit(0)  # the parent has gone, however it ended


def _brief(problem: str) -> str:
    return " ".join(problem.encode(errors="replace").decode().split())[:400]


def _make(target: str, options: dict[str, Any]) -> Any:
    source, _, name = target.rpartition(":")
    if source.endswith(".py"):
        # As for a script, its neighbours can be imported. Bytecode could outlive an edit in the same second.
        sys.path.insert(0, str(Path(source).parent))
        sys.dont_write_bytecode = True
        spec = importlib.util.spec_from_file_location("luster_user_system", source)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = pkgutil.resolve_name(source)
    if not hasattr(module, name):
        raise LusterError(f"{source} has no class called {name}.")
    system = getattr(module, name)(**options)
    if not hasattr(system, "reply") and not hasattr(system, "respond"):
        raise LusterError(f"{name} needs a method reply(self, conversation).")
    return system


def _reply(system: Any, conversation: Conversation, sampling: Sampling, seed: int) -> Turn:
    if not hasattr(system, "reply"):
        return finished_turns(system, [conversation], sampling, seed)[0]
    wanted = inspect.signature(system.reply).parameters
    extras = {name: value for name, value in (("sampling", sampling), ("seed", seed)) if name in wanted}
    reply = system.reply(conversation, **extras)
    if not isinstance(reply, str | Turn):
        raise LusterError(f"Its reply() gave {type(reply).__name__}, and it should give str or Turn.")
    return Turn(response=reply.strip()) if isinstance(reply, str) else reply
