"""Takes jobs from any thread and decodes them on its own."""

import atexit
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from weakref import WeakSet

import torch
from transformers import PreTrainedModel

from luster.model.engine.network import PAGE, Network, is_llama_like, suits_int8
from luster.model.engine.plain import PlainScheduler
from luster.model.engine.scheduler import Scheduler
from luster.model.engine.task import Task
from luster.model.engine.torch_network import TorchNetwork
from luster.model.script import Job, Result, Transcript
from luster.model.vocabulary import Vocabulary
from luster.types import LusterError

_ENGINES: "WeakSet[Engine]" = WeakSet()


class Engine:
    """On a CPU it rounds the model to 8 bits, unless `int8` is off or LUSTER_PRECISION is fp32.

    Otherwise it computes on the model's device and in its type. Scripts, and the callbacks of their futures,
    run on the engine's thread, which exists only while there is work.
    """

    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary, int8: bool = True) -> None:
        self.vocabulary = vocabulary
        self.number_type = str(model.dtype).removeprefix("torch.")
        self.cache_tokens = 0  # how many it can remember between jobs
        self._scheduler: Scheduler | PlainScheduler
        if is_llama_like(model.eval().config):
            network: Network
            if int8 and suits_int8(model):
                from luster.model.engine.int8.network import Int8Network  # only a CPU needs numba

                network, self.number_type = Int8Network(model), "int8"
            else:
                network = TorchNetwork(model)
            self._scheduler, self.cache_tokens = Scheduler(network, vocabulary), network.limits.pages * PAGE
        else:
            self._scheduler = PlainScheduler(model)
        self.context_length = self._scheduler.context_length
        self._arrivals: list[Task] = []
        self._tasks: WeakSet[Task] = WeakSet()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._lock = threading.Lock()  # for the four above
        self._stepping = threading.Lock()
        _ENGINES.add(self)

    def submit(self, job: Job[Result]) -> Future[Transcript[Result]]:
        """Queue a job. Cancelling its future stops it, even once it has begun."""
        task = Task(job)
        with self._lock:
            if self._closed:
                raise LusterError("The system was closed.")
            self._arrivals.append(task)
            self._tasks.add(task)
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="luster-engine", daemon=True)
                self._thread.start()
        return task.future

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Replace the weights of linear layers, by parameter name. It may overwrite the model's own."""
        with self._stepping, torch.no_grad():
            self._scheduler.refresh(weights)

    def close(self) -> None:
        """Cancel every unfinished job, and wait for the pass under way."""
        with self._lock:
            self._closed = True
            thread, tasks = self._thread, list(self._tasks)
        for task in tasks:
            task.future.cancel()
        if thread and thread is not threading.current_thread():
            thread.join()

    @torch.no_grad()
    def _work(self) -> None:
        while True:
            with self._stepping:
                with self._lock:
                    arrivals, self._arrivals = self._arrivals, []
                    if not arrivals and not self._scheduler.busy:
                        self._thread = None
                        return
                for task in arrivals:
                    task.begin(self.vocabulary, self.context_length)
                    if task.goes_on():
                        self._scheduler.add(task)
                self._scheduler.step()


@atexit.register
def _close_all() -> None:
    # A thread that is still inside torch when the interpreter goes would abort the process.
    for engine in list(_ENGINES):
        engine.close()
