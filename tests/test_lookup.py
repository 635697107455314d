from dataclasses import replace

import pytest

from luster.types import Act, Conversation, Message, Turn
from luster.world.acts import allowed_acts, settle
from luster.world.bookings import is_taken
from luster.world.focus import ruled_out
from luster.world.lookup import look_up

NORTH = {"area": "north", "price range": "moderate"}
TABLE = {"name": "curry garden", "book day": "monday", "book people": "2", "book time": "19:00"}
JOURNEY = {"departure": "broxbourne", "destination": "cambridge", "day": "thursday"}
FREE = next(seed for seed in range(99) if not is_taken(seed, "restaurant", TABLE))
FULL = next(seed for seed in range(99) if is_taken(seed, "restaurant", TABLE))


class Chat:
    def __init__(self, venues, domain, seed=FREE):
        self.venues, self.domain, self.conversation = venues, domain, Conversation(seed=seed)

    def ask(self, text, slots, intent="inform", slot="phone"):
        asked = self.conversation.with_user(text)
        found = look_up(self.venues, asked, self.domain, slots)
        turn = Turn(database=found, actions=(Act(intent, self.domain, slot),), response="Here it is.")
        self.conversation = asked.with_turn(settle(turn))
        return found


@pytest.mark.parametrize(
    "wording", ["Another one?", "anything else nearby", "I don't like that.", "any alternatives"]
)
def test_another_one_gets_another_and_it_stays(venues, wording):
    chat = Chat(venues, "hotel")
    first, second = chat.ask("A hotel", NORTH).entity, chat.ask(wording, NORTH).entity
    assert first != second
    assert chat.ask("Its postcode?", NORTH).entity == second
    assert chat.ask(wording, NORTH).entity not in (first, second)


@pytest.mark.parametrize(
    "wording", ["Try another day", "I have another question: is there wifi?", "No other needs."]
)
def test_other_uses_of_another_keep_the_venue(venues, wording):
    chat = Chat(venues, "hotel")
    assert chat.ask("A hotel", NORTH).entity == chat.ask(wording, NORTH).entity


def test_bare_text_keeps_the_venue_under_discussion_except_in_paper_mode(venues):
    messages = (
        Message("user", "A hotel"),
        Message("assistant", "Try the Limehouse."),
        Message("user", "Phone?"),
    )
    assert look_up(venues, Conversation(messages), "hotel", NORTH).entity["name"] == "limehouse"
    assert look_up(venues, Conversation(messages), "hotel", NORTH, True).entity["name"] == "acorn guest house"


def test_a_name_outranks_older_wishes_but_not_newer_ones(venues):
    chat, slots = Chat(venues, "hotel"), {"name": "acorn guest house", "area": "east"}
    chat.ask("Somewhere in the east", {"area": "east"})
    assert chat.ask("What about the Acorn?", slots).entity["name"] == "acorn guest house"
    assert chat.ask("No, it has to be in the east", slots).entity["area"] == "east"


def test_a_train_is_the_nearest_to_the_time_asked_for(venues):
    chat = Chat(venues, "train")
    assert chat.ask("A train to Cambridge", {"destination": "cambridge"}).entity is None
    assert chat.ask("From Broxbourne on Thursday", JOURNEY).entity["leave at"] == "05:32"
    timed = JOURNEY | {"arrive by": "20:45"}
    assert chat.ask("To be there by quarter to nine in the evening", timed).entity["arrive by"] == "20:32"
    assert chat.ask("Is there an earlier one?", timed).entity["arrive by"] == "19:32"
    assert chat.ask("How much is it?", timed).entity["arrive by"] == "19:32"
    assert Chat(venues, "train").ask("After 9", JOURNEY | {"leave at": "09:00"}).entity["leave at"] == "09:32"


def test_a_booking_needs_its_details_and_a_book_act(venues):
    chat = Chat(venues, "restaurant")
    partial = chat.ask("Book it", TABLE | {"book time": "dontcare"}, "book", "")
    assert (partial.status, partial.missing, chat.conversation.bookings) == ("incomplete", ("book time",), ())
    shown = chat.ask("At 19:00", TABLE)
    assert (shown.status, chat.conversation.bookings) == ("available", ())
    chat.ask("Yes", TABLE, "book", "")
    assert chat.conversation.bookings == (shown.booking,)
    assert chat.ask("The reference again?", TABLE) == replace(shown, status="made")


def test_changed_details_change_the_booking(venues):
    chat = Chat(venues, "restaurant")
    first = chat.ask("Book it", TABLE, "book", "").booking
    second = chat.ask("Make it 4", TABLE | {"book people": "4"}, "book", "").booking
    assert chat.conversation.bookings == (second,)
    assert first.reference != second.reference


def test_a_taken_slot_cannot_be_booked(venues):
    chat = Chat(venues, "restaurant", FULL)
    found = chat.ask("Book it", TABLE, "book", "")
    assert (found.status, chat.conversation.bookings) == ("unavailable", ())
    intents = {act.intent for act in allowed_acts("restaurant", TABLE, found)}
    assert "nobook" in intents
    assert not intents & {"book", "offerbook"}


def test_a_reference_in_bare_text_is_a_booking_already_made(venues):
    said = (Message("user", "Book it"), Message("assistant", "Curry Garden is booked, reference AB12CD34."))
    found = look_up(venues, Conversation(said).with_user("And the phone?"), "restaurant", TABLE)
    assert (found.status, found.booking.reference) == ("made", "AB12CD34")


def test_a_known_slot_is_not_asked_for(venues):
    acts = allowed_acts("hotel", NORTH, Chat(venues, "hotel").ask("A hotel", NORTH))
    assert Act("request", "hotel", "stars") in acts
    assert Act("request", "hotel", "area") not in acts


@pytest.mark.parametrize(
    ("text", "domains"),
    [
        ("Avalon, please", {"general", "restaurant", "attraction"}),
        (
            "Also tell me about Hakka",
            {"general", "hotel", "attraction", "train", "taxi", "police", "hospital"},
        ),
        ("Tell me about Hakka, and I also need a room", set()),
        ("is kohinoor any good?", {"general", "hotel", "attraction"}),
        ("Thanks, Kohinoor it is", {"hotel", "attraction"}),
        ("Somewhere cheap near Avalon", set()),
        ("A restaurant for guests of Avalon", {"general", "attraction"}),
        ("Kohinoor and Avalon, please", set()),
        ("A cheap place", set()),
        ("a trian to ely on fridya", {"general", "restaurant", "hotel", "attraction"}),
        ("I'm off to Ely later and want somewhere to eat", set()),
        ("I'm coming to Cambridge to eat", set()),
    ],
)
def test_a_venues_name_rules_out_the_other_kinds_of_venue(venues, text, domains):
    assert ruled_out(venues, text) == domains


def test_a_name_that_several_venues_share_finds_them_all(venues):
    asked = Conversation().with_user("Pizza Hut, please.")
    assert look_up(venues, asked, "restaurant", {"name": "pizza hut"}).count == 3
    narrowed = look_up(venues, asked, "restaurant", {"name": "pizza hut", "area": "south"})
    assert (narrowed.count, narrowed.entity["name"]) == (1, "pizza hut cherry hinton")
    assert look_up(venues, asked, "restaurant", {"name": "pizza palace"}).count == 0


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Also tell me about Curry Garden", "incomplete"),
        ("Tell me about Curry Garden, and get a table there", "available"),
        ("Book it, and tell me more about Curry Garden", "available"),
        ("How about Curry Garden?", "available"),
    ],
)
def test_asking_about_a_venue_cannot_book_it_with_earlier_details(venues, text, status):
    assert look_up(venues, Conversation(seed=FREE).with_user(text), "restaurant", TABLE).status == status
