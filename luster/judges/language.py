"""A language model at an endpoint, as the simulated user of UGRO and as the rater of LUSTER's section 5.3."""

from collections.abc import Sequence

from luster.judges import prompts
from luster.judges.calls import Caller
from luster.judges.types import Candidate, Contest, Score, Verdict


class LanguageJudge:
    def __init__(self, caller: Caller, shots: int, private: bool = False) -> None:
        self._caller, self._shots, self._private, self.usage = caller, shots, private, caller.usage
        self.id = f"{caller.endpoint.model}, {shots}-shot@{prompts.VERSION}"

    def rate(self, candidates: Sequence[Candidate]) -> list[Score | None]:
        questions = [prompts.rating_question(each.messages, reply, self._shots) for each, reply in candidates]
        return [answer and Score(*answer) for answer in self._caller.ask(questions, self._read_score)]

    def compare(self, contests: Sequence[Contest]) -> list[Verdict | None]:
        questions = [prompts.comparing_question(contest) for contest in contests]
        return [answer and Verdict(*answer) for answer in self._caller.ask(questions, prompts.read_verdict)]

    def _read_score(self, text: str) -> Score | None:
        score = prompts.read_score(text)
        return score._replace(reason="") if score and self._private else score
