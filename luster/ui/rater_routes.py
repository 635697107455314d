"""The raters' pages. They are plain routes, so that a browser is sent its own `Screen` and nothing more."""

import asyncio
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, NonNegativeInt
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse

from feedback_db import Choice
from luster.arena.answering import SIDES, writing
from luster.arena.arena import Arena
from luster.study.corrections import FORMS, INTENTS
from luster.study.design import Study
from luster.study.enrolling import Visitor, participant_in, tidy_code
from luster.study.rating import Rating, Screen
from luster.types import LusterError
from luster.ui.cookies import BROWSER_SECONDS, browser_token, cookie_header
from luster.ui.rendering import render
from luster.world.acts import GENERAL_INTENTS
from luster.world.goals import Goal
from luster.world.goals_card import goal_card

_LONGEST_POLL_SECONDS = 20  # under the time after which proxies drop a silent connection
_GLANCE_SECONDS = 0.05


class _Consent(BaseModel):
    participant: str = ""


class _Return(BaseModel):
    code: str


class _Message(BaseModel):
    step: NonNegativeInt
    sent: NonNegativeInt
    text: str
    to: Literal["both", "a", "b"] = "both"


class _Vote(BaseModel):
    step: NonNegativeInt
    round: NonNegativeInt
    choice: Choice


class _Answers(BaseModel):
    step: NonNegativeInt
    answers: dict[str, str | int]


def _cookie(study: Study) -> str:
    return f"luster_return_{study.record.link}"


def _values(study: Study, visitor: Visitor, screen: Screen) -> dict[str, Any]:
    # The settings name the systems, so the templates get only those that a rater may know.
    told = {"mode", "comparisons", "consent", "instructions", "platform", "min_messages", "corrections"}
    return {
        "screen": screen,
        "study": study.settings.model_dump(include=told),
        "participant": visitor.participant,
        "FORMS": FORMS,
        "INTENTS": INTENTS,
        "GENERAL_INTENTS": GENERAL_INTENTS,
    }


def _state(study: Study, visitor: Visitor, screen: Screen) -> dict[str, Any]:
    """A browser uses `html` and `waiting`. The rest is for scripts, such as the rehearsal."""
    plain = ("stage", "step", "steps", "sent", "waiting", "voting", "can_finish", "skipped", "code")
    card = goal_card(Goal.from_json(screen.goal)) if screen.goal else {}
    return {name: getattr(screen, name) for name in plain} | {
        "goal": [sentence for sentences in card.values() for sentence in sentences],
        "rounds": [{"text": each.text, "replies": each.replies} for each in screen.rounds],
        "questions": [{"name": asked.name, "options": list(asked.options)} for asked in screen.questions],
        "html": render("rater/screen", **_values(study, visitor, screen)),
    }


def routes(arena: Arena) -> APIRouter:
    router, rating = APIRouter(prefix="/rate/{link}"), Rating(arena.chats)

    def visiting(link: str, request: Request) -> tuple[Study, Visitor]:
        if not (study := rating.study_at(link)):
            raise HTTPException(404, "There is no study at this link. Check that you have all of it.")
        code = request.cookies.get(_cookie(study), "")
        return study, Visitor(browser_token(request), code, participant_in(request.query_params))

    Visit = Annotated[tuple[Study, Visitor], Depends(visiting)]

    def state_of(study: Study, visitor: Visitor) -> dict[str, Any]:
        return _state(study, visitor, rating.screen(study, visitor))

    @router.get("")
    def page(visit: Visit) -> HTMLResponse:
        return HTMLResponse(render("rater/page", **_values(*visit, rating.screen(*visit))))

    @router.get("/state")
    async def state(visit: Visit, wait: bool = False) -> dict[str, Any]:
        if wait and (awaited := await run_in_threadpool(rating.awaited, *visit)):
            deadline = time.monotonic() + _LONGEST_POLL_SECONDS
            while writing(arena.chats.answering.attempts(awaited)) and time.monotonic() < deadline:
                await asyncio.sleep(_GLANCE_SECONDS)
        return await run_in_threadpool(state_of, *visit)

    @router.post("/consent")
    def consent(visit: Visit, body: _Consent) -> dict[str, Any]:
        study, visitor = visit
        visitor = visitor._replace(participant=visitor.participant or body.participant.strip())
        rating.consent(study, visitor)
        return state_of(study, visitor)

    @router.post("/return")
    def come_back(visit: Visit, body: _Return, request: Request, response: Response) -> dict[str, Any]:
        study, visitor = visit
        visitor = visitor._replace(typed_code=tidy_code(body.code))
        if not (visitor.typed_code and rating.enrolment(study, visitor)):
            raise LusterError("That is not a return code of this study.")
        cookie = cookie_header(request, _cookie(study), visitor.typed_code, BROWSER_SECONDS)
        response.headers.append("Set-Cookie", cookie)
        return state_of(study, visitor)

    @router.post("/start")
    def start(visit: Visit) -> dict[str, Any]:
        rating.start(*visit)
        return state_of(*visit)

    @router.post("/message")
    def message(visit: Visit, body: _Message) -> dict[str, Any]:
        rating.send(*visit, body.step, body.sent, body.text, SIDES if body.to == "both" else [body.to])
        return state_of(*visit)

    @router.post("/vote")
    def vote(visit: Visit, body: _Vote) -> dict[str, Any]:
        rating.vote(*visit, body.step, body.round, body.choice)
        return state_of(*visit)

    @router.post("/answers")
    def answers(visit: Visit, body: _Answers) -> dict[str, Any]:
        rating.answer(*visit, body.step, {name: str(value) for name, value in body.answers.items()})
        return state_of(*visit)

    return router
