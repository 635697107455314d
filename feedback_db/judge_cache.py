"""What judges have answered, by a hash of the request. The request itself is not kept."""

import json
from collections.abc import Iterable
from typing import Any

from feedback_db.store import Store


def cached_answers(store: Store, requests: Iterable[str]) -> dict[str, Any]:
    with store.connections.reading() as db:
        rows = db.execute(
            "SELECT request, answer FROM judge_answers WHERE request IN (SELECT value FROM json_each(?))",
            [json.dumps(list(requests))],
        )
        return {request: json.loads(answer) for request, answer in rows}


def cache_answer(store: Store, request: str, answer: Any) -> None:
    with store.connections.writing() as db:
        db.execute("REPLACE INTO judge_answers VALUES (?, ?)", [request, json.dumps(answer)])
