import json
import re
from contextlib import contextmanager

import pytest

from luster.systems.outside.entries import save_system
from luster.systems.registry import list_systems, load_system
from luster.types import Conversation, LusterError, finished_turns
from tests.stand_in import stand_in

TABLE = {"name": "Royal Spice", "book_day": "Friday", "book people": 2, "book time": "7 pm", "mood": "calm"}
# For each user message: what the model picks, calls and replies.
SCRIPT = {
    "A guesthouse with parking": (
        '{"function": "find_hotel"}',
        '```json\n{"type": "guest house", "parking": true, "area": null}\n```',
        "Try {name}.",
    ),
    "Is there a table?": ('Sure! {"function": "find_restaurant"}', json.dumps({"arguments": TABLE}), "Yes."),
    "Book it": ('{"function": "find_restaurant"}', "I cannot write JSON", "Done: {ref}."),
    "And a taxi": (
        '<think>{maybe}</think>{"function": "find_taxi"}',
        '{"departure": "royal spice", "destination": "ely", "leave at": "21:00"}',
        "A {type} is coming: {phone}.",
    ),
    "Thanks": ('{"function": "find_spaceship"}', "", "Goodbye."),
}


def model(request):
    prompt, said = request["messages"][0]["content"], request["messages"][-1]["content"]
    choice, call, reply = SCRIPT[said.rpartition("Visitor: ")[2]]
    if shape := request.get("response_format"):
        return choice if "function" in shape["json_schema"]["schema"]["properties"] else call
    return reply.format(**dict(re.findall(r"^(\w+): (.+)$", prompt, re.M)))


@contextmanager
def served():
    with stand_in(model) as server:
        save_system("fnctod", {"kind": "fnctod", "url": server.url, "model": "any"})
        yield load_system("fnctod"), server


def test_it_is_listed_before_it_has_a_model_and_says_what_it_needs(fresh_home):
    assert ("fnctod", "fnctod", False) in list_systems()
    with pytest.raises(LusterError, match="needs an OpenAI-compatible model"):
        load_system("fnctod")


def test_it_tracks_looks_up_offers_and_books(fresh_home):
    conversation, turns = Conversation(), []
    with served() as (system, server):
        for text in SCRIPT:
            turns += finished_turns(system, [conversation := conversation.with_user(text)])
            conversation = conversation.with_turn(turns[-1])
    hotel, asked, booked, taxi, thanks = turns
    assert hotel.state == {"hotel": {"type": "guesthouse", "parking": "yes"}}
    assert hotel.offered == hotel.database.entity and hotel.offered["name"] in hotel.response.lower()
    details = {"book day": "friday", "book people": "2", "book time": "19:00"}
    assert asked.state == hotel.state | {"restaurant": {"name": "royal spice", **details}}
    assert (asked.database.status, asked.booking, asked.offered) == ("available", None, None)
    assert booked.booking.details == details and booked.response == f"Done: {booked.booking.reference}."
    assert conversation.bookings == (booked.booking, taxi.booking)
    assert (thanks.domain, thanks.database, thanks.state) == ("general", None, taxi.state)
    assert len(server.seen) == 3 * 4 + 2  # no message is tracked twice


def test_histories_that_it_did_not_write_are_tracked_once_between_them(fresh_home):
    first = Conversation().with_user("A guesthouse with parking")
    later = first.with_user("Thanks")
    with served() as (system, server):
        turns = finished_turns(system, [later, first, later])
    assert [list(turn.state) for turn in turns] == [["hotel"]] * 3
    assert len(server.seen) == 2 + 1 + 3
