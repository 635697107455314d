"""The questions that a language model is asked, and the reading of its answers."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import cycle
from typing import Any, get_args

from luster.judges.types import Contest, Score, Verdict, Winner

Question = dict[str, Any]  # the arguments of `Endpoint.chat`

_PROMPTS = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))
VERSION = hashlib.sha256(json.dumps(_PROMPTS).encode()).hexdigest()[:8]
_SPEAKERS = {"user": "customer", "assistant": "assistant"}
_MOST_MESSAGES = 21  # before a rated reply
_ANSWER_TOKENS = 400
_REASON_CHARACTERS = 400
_CHARACTERS_A_TOKEN, _TYPICAL_DIALOGUE_TOKENS = 4, 250


def rating_question(messages: Sequence[tuple[str, str]], reply: str, shots: int) -> Question:
    turns = []
    # The ordinary example goes last, because a weak model leans towards the last one that it saw.
    for example in reversed(_PROMPTS["examples"][:shots]):
        said = zip(cycle(_SPEAKERS), example["conversation"], strict=False)
        turns += [
            {"conversation": _lines(said), "reply": example["reply"]},
            {"reason": example["reason"], "score": example["score"]},
        ]
    turns.append({"conversation": _lines(messages[-_MOST_MESSAGES:]), "reply": reply})
    return _question(_PROMPTS["rating"], turns, "score", {"type": "integer", "enum": [1, 2, 3, 4, 5]})


def comparing_question(contest: Contest) -> Question:
    shown = {"goal": contest.goal, "first": _lines(contest.first), "second": _lines(contest.second)}
    return _question(_PROMPTS["comparing"], [shown], "winner", {"type": "string", "enum": get_args(Winner)})


def tokens_in(question: Question) -> int:
    """Roughly, because the endpoint's tokenizer is unknown."""
    return sum(len(message["content"]) for message in question["messages"]) // _CHARACTERS_A_TOKEN


def typical_tokens(shots: int) -> int:
    return round(tokens_in(rating_question((), "", shots)) + _TYPICAL_DIALOGUE_TOKENS, -2)


def read_score(text: str) -> Score | None:
    value, reason = _read(text, "score")
    found = re.fullmatch(r"([1-5])(\.0+)?( ?(/|out of) ?5)?", value)
    return Score(int(found[1]), reason) if found else None


def read_verdict(text: str) -> Verdict | None:
    value, reason = _read(text, "winner")
    return next((Verdict(winner, reason) for winner in get_args(Winner) if winner == value.lower()), None)


def _lines(messages: Iterable[tuple[str, str]]) -> list[list[str]]:
    return [[_SPEAKERS[role], text] for role, text in messages]


def _question(task: str, turns: list[dict[str, Any]], field: str, allowed: dict[str, Any]) -> Question:
    """Dialogues go as JSON, so that no message can pass for another turn or for part of the task."""
    contents = [json.dumps(turn, ensure_ascii=False) for turn in turns]
    roles = cycle(("user", "assistant"))
    schema = {
        "type": "object",
        "properties": {"reason": {"type": "string"}, field: allowed},
        "required": ["reason", field],
        "additionalProperties": False,
    }
    return {
        "messages": [
            {"role": role, "content": content}
            for role, content in [("system", task), *zip(roles, contents, strict=False)]
        ],
        "temperature": 0,
        "max_tokens": _ANSWER_TOKENS,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "judgement", "strict": True, "schema": schema},
        },
    }


def _read(text: str, field: str) -> tuple[str, str]:
    """A field's value and the reason. Not every server enforces the schema, so "Score: 4" is read too."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    try:
        fields = json.loads(text[text.find("{") : text.rfind("}") + 1])
        return str(fields.get(field)).strip(), str(fields.get("reason", ""))[:_REASON_CHARACTERS]
    except (ValueError, RecursionError):
        # Only where the answer ends, so that a score that it quotes on the way is not taken for its own.
        closing = text.strip()[-100:]
        found = re.search(rf"\b{field}[\s*\"]*:[\s*\"]*([\w./ ]+?)[\s*\".}}`]*$", closing, re.IGNORECASE)
        return found[1] if found else "", text.strip()[:_REASON_CHARACTERS]
