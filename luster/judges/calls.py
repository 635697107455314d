"""Many questions to one endpoint: concurrent, cached, and within a budget."""

import hashlib
import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from tqdm import tqdm

from feedback_db.judge_cache import cache_answer, cached_answers
from luster.endpoints import Endpoint, EndpointError
from luster.feedback import open_store
from luster.judges.prompts import Question, tokens_in
from luster.judges.types import Usage
from luster.types import LusterError

Parser = Callable[[str], Any]  # gives plain data, or None for an answer that it cannot read

MOST_FAILURES_IN_A_ROW = 20  # then the endpoint is taken to be broken, and the rest of the budget is saved


class Caller:
    def __init__(self, endpoint: Endpoint, budget: int, say: Callable[[str], None] | None = None) -> None:
        self.endpoint, self.budget, self.usage = endpoint, budget, Usage()
        self._say, self._store, self._failures = say, open_store(), 0

    def ask(self, questions: Sequence[Question], parse: Parser) -> list[Any]:
        """Each question's parsed answer, or None. A failure is not cached, so a later run asks again."""
        keys = [self._key(question) for question in questions]
        answers = cached_answers(self._store, keys)
        new = {key: question for key, question in zip(keys, questions, strict=True) if key not in answers}
        if new:
            self._admit(list(new.values()))
        progress = tqdm(
            desc=self.endpoint.model, total=len(new), unit="call", disable=not (self._say and new)
        )
        with progress:
            for key, outcome in self._outcomes(new, parse):
                progress.update()
                if isinstance(outcome, Exception):
                    self._drop(outcome)
                else:
                    answers[key], self._failures = outcome, 0
                    cache_answer(self._store, key, outcome)
        self.usage.cached += sum(key in answers for key in keys) - len(new.keys() & answers.keys())
        return [answers.get(key) for key in keys]

    def _key(self, question: Question) -> str:
        request = [self.endpoint.url, self.endpoint.model, self.endpoint.plain, question]
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def _admit(self, questions: Sequence[Question]) -> None:
        calls = f"{len(questions):,} calls, of about {sum(map(tokens_in, questions)):,} tokens in all"
        if len(questions) > (left := self.budget - self.usage.calls):
            raise LusterError(f"That needs {calls}, and the budget leaves {left:,}. Raise --budget to go on.")
        self.endpoint.key()  # a missing key is found before any call is counted
        if self._say:
            self._say(f"Making {calls}.")

    def _outcomes(self, questions: dict[str, Question], parse: Parser) -> Iterator[tuple[str, Any]]:
        """An answer or an exception for each, as they come. A call starts only when one has been taken."""
        finished: SimpleQueue[tuple[str, Any]] = SimpleQueue()

        def call(key: str) -> None:
            try:
                text = self.endpoint.chat(**questions[key]).content or ""
                unreadable = EndpointError(f"Its answer could not be read: {text[:100]!r}.", "unreadable")
                finished.put((key, parse(text) or unreadable))
            except Exception as error:
                finished.put((key, error))

        running = 0
        for key in questions:
            if running == self.endpoint.concurrency:
                yield finished.get()
                running -= 1
            # Not a pool: after Ctrl-C, Python would wait out every time-out of a pool's threads.
            threading.Thread(target=call, args=(key,), daemon=True).start()
            running += 1
            self.usage.calls += 1
        for _ in range(running):
            yield finished.get()

    def _drop(self, error: Exception) -> None:
        if not isinstance(error, EndpointError) or error.kind == "key":
            raise error
        self.usage.dropped[error.kind] += 1
        self._failures += 1
        if self._say and self.usage.dropped[error.kind] == 1:
            tqdm.write(f"Dropped: {error}", file=sys.stderr)
        if self._failures >= MOST_FAILURES_IN_A_ROW:
            hint = " If it refuses a parameter, add the endpoint with --plain." * (
                error.kind == "server error"
            )
            raise LusterError(f"The judge failed {self._failures} times in a row. {error}{hint}")
