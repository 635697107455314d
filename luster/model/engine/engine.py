"""Takes jobs from any thread and decodes them on its own."""

from concurrent.futures import Future, ThreadPoolExecutor

from transformers import PreTrainedModel

from luster.model import reference
from luster.model.script import Job, Result, Transcript
from luster.model.vocabulary import Vocabulary


class Engine:
    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.context_length: int = model.config.max_position_embeddings
        self._model = model.eval()
        self._worker = ThreadPoolExecutor(1)

    def submit(self, job: Job[Result]) -> Future[Transcript[Result]]:
        return self._worker.submit(reference.decode, self._model, self.vocabulary, job)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
