"""A job on its way through the engine."""

from concurrent.futures import Future
from typing import Any

from luster.model.script import Job, Transcript
from luster.model.vocabulary import Vocabulary
from luster.model.walk import Choice, Walk


class Task:
    """Whatever goes wrong in its script ends this task and no other.

    Its future stays pending until the end, so that a caller can cancel a job that has begun.
    """

    walk: Walk[Any]

    def __init__(self, job: Job[Any]) -> None:
        self.job = job
        self.future: Future[Transcript[Any]] = Future()
        self._ended = False

    def begin(self, vocabulary: Vocabulary, context_length: int) -> None:
        if self.goes_on():
            try:
                self.walk = Walk(self.job, vocabulary, context_length)
            except BaseException as error:
                return self.end(error)
            self._end_if_answered()

    def take(self, choice: Choice) -> None:
        try:
            self.walk.take(choice)
        except BaseException as error:
            return self.end(error)
        self._end_if_answered()

    def goes_on(self) -> bool:
        if self.future.cancelled():
            self.end(None)
        return not self._ended

    def end(self, outcome: Transcript[Any] | BaseException | None) -> None:
        """Hand over a transcript or an error, or with None cancel the job."""
        if self._ended:
            return
        self._ended = True
        if outcome is None:
            self.future.cancel()
        if self.future.set_running_or_notify_cancel():
            if isinstance(outcome, Transcript):
                self.future.set_result(outcome)
            else:
                self.future.set_exception(outcome)

    def _end_if_answered(self) -> None:
        if self.walk.transcript:
            self.end(self.walk.transcript)
