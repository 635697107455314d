"""The routes of `luster serve`, and who may use them."""

import json
import secrets
from collections.abc import Iterator, Sequence

from fastapi import Depends, FastAPI
from fastapi import Request as HTTPRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from feedback_db.formats.lines import first_fault
from luster.arena.problems import explain
from luster.server.completions import Completions, Json, Request
from luster.systems.registry import load_system, problem_of, system_names
from luster.types import LusterError
from luster.ui.peers import looks_direct
from luster.world.ontology import DOMAINS

KEY_VARIABLE = "LUSTER_SERVE_KEY"
MAX_REQUEST_BYTES = 2_000_000


def build_api(served: Sequence[str] = (), key: str = "") -> FastAPI:
    """With none named, every system is served. With no key, only this machine's programs are."""
    completions = Completions()

    async def admit(request: HTTPRequest) -> None:
        # A page cannot remove these headers. One that hides behind its own name for loopback fails on Host.
        if "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
            raise HTTPException(403, "Web pages may not use this server.")
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if key and not secrets.compare_digest(given.encode(), key.encode()):
            raise HTTPException(401, f"The API key must be the server's {KEY_VARIABLE}.")
        if not key and not looks_direct(request):
            raise HTTPException(403, f"Without {KEY_VARIABLE}, this server answers only at 127.0.0.1.")

    api = FastAPI(openapi_url=None, dependencies=[Depends(admit)])
    api.add_middleware(RequestBodyLimitMiddleware, MAX_REQUEST_BYTES)

    @api.exception_handler(HTTPException)
    async def refuse(_: HTTPRequest, error: HTTPException) -> Response:
        # The openai client would otherwise ask a failing system twice more.
        return JSONResponse(
            _error(error.detail, error.status_code), error.status_code, {"x-should-retry": "false"}
        )

    @api.get("/v1/models")
    def models() -> Json:
        names = served or [name for name in system_names() if not problem_of(name)]
        listed = [{"id": name, "object": "model", "created": 0, "owned_by": "luster"} for name in names]
        return {"object": "list", "data": listed}

    @api.get("/v1/ontology")
    def ontology() -> Json:
        return {
            name: {"slots": list(domain.slots), "dispatched": domain.dispatched}
            for name, domain in DOMAINS.items()
        }

    @api.post("/v1/chat/completions")
    async def complete(request: HTTPRequest) -> Response:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send the request with Content-Type: application/json.")
        return await run_in_threadpool(answer, await request.body())

    def answer(body: bytes) -> Response:
        try:
            request = Request.model_validate_json(body)
            conversation = completions.conversation(request)
        except ValidationError as error:
            unreadable = not error.errors()[0]["loc"]
            raise HTTPException(
                400, "The body is not a JSON object." if unreadable else first_fault(error)
            ) from None
        except LusterError as error:
            raise HTTPException(400, str(error)) from None
        if request.model.partition("@")[0] not in (names := served or system_names()):
            raise HTTPException(
                404, f"There is no model {request.model!r:.80}. There are: {', '.join(names)}."
            )
        try:
            system = load_system(request.model)
            if request.stream:
                events = _events(completions.chunks(system, request, conversation))
                return StreamingResponse(events, media_type="text/event-stream")
            return JSONResponse(completions.whole(system, request, conversation))
        except Exception as error:
            raise HTTPException(500, explain(error)) from None

    return api


def _events(chunks: Iterator[Json]) -> Iterator[str]:
    try:
        yield from (f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    except Exception as error:
        yield f"data: {json.dumps(_error(explain(error), 500))}\n\n"
    yield "data: [DONE]\n\n"


def _error(message: str, status: int) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
