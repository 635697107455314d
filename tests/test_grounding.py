"""The fact check, its repair, and the plain wording of acts."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luster.grounding.check import find_faults
from luster.grounding.claims import find_claims
from luster.grounding.concept import concept_errors
from luster.grounding.repair import checked_prefix, repair
from luster.grounding.wording import say
from luster.types import Act, Conversation, Turn
from luster.world.acts import settle
from luster.world.bookings import is_taken
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS

TABLE = {"name": "golden wok", "book day": "friday", "book time": "18:30", "book people": "4"}
JOURNEY = {"departure": "cambridge", "destination": "ely", "day": "monday", "arrive by": "20:45"}
RIDE = {"departure": "golden wok", "destination": "kambar", "leave at": "21:00"}


def scene(venues, domain, slots, message, acts=(), before=None):
    conversation = (before or Conversation()).with_user(message)
    database = look_up(venues, conversation, domain, slots) if domain in DOMAINS else None
    turn = Turn(domain=domain, state={domain: slots}, database=database, actions=tuple(acts))
    return conversation, settle(turn)


@pytest.fixture(scope="module")
def scenes(venues):
    free, full = (next(s for s in range(99) if is_taken(s, "restaurant", TABLE) == t) for t in (False, True))
    ask = "A table at the Golden Wok for 4 on Friday at 18:30."
    book = [Act("book", "restaurant")]
    booked = scene(venues, "restaurant", TABLE, ask, book, Conversation(seed=free))
    told = f"Golden Wok is booked, reference {booked[1].booking.reference}. Its phone is 01223350688."
    after = booked[0].with_turn(replace(booked[1], response=told))
    return {
        "search": scene(
            venues, "restaurant", {"food": "chinese", "area": "north"}, "Chinese, north. Golden Wok?"
        ),
        "none": scene(venues, "restaurant", {"food": "greek", "area": "north"}, "Greek food, north."),
        "unlisted": scene(venues, "hotel", {"name": "hilton"}, "Tell me about the Hilton."),
        "hotel": scene(venues, "hotel", {"name": "avalon"}, "Tell me about the Avalon."),
        "pool": scene(venues, "attraction", {"type": "swimmingpool", "area": "east"}, "A pool in the east?"),
        "west": scene(venues, "attraction", {"area": "west"}, "What is there in the west?"),
        "train": scene(venues, "train", JOURNEY, "To Ely from Cambridge on Monday, arriving by 20:45."),
        "tickets": scene(venues, "train", JOURNEY | {"book people": "3"}, "For 3.", [Act("book", "train")]),
        "free": scene(venues, "restaurant", TABLE, ask, (), Conversation(seed=free)),
        "full": scene(venues, "restaurant", TABLE, ask, book, Conversation(seed=full)),
        "booked": booked,
        "later": scene(venues, "attraction", {"name": "kambar"}, "What about Kambar?", (), after),
        "change": scene(venues, "restaurant", TABLE | {"book people": "5"}, "Make it 5.", (), after),
        "taxi": scene(venues, "taxi", RIDE, "A taxi to Kambar at 21:00.", [Act("book", "taxi")], after),
        "bye": scene(venues, "general", {}, "Thanks, bye.", (), after),
        "police": scene(venues, "police", {}, "I was robbed!"),
    }


def drafted(scenes, name, draft):
    conversation, turn = scenes[name]
    entity = (turn.database and turn.database.entity) or {}
    offer = turn.database and turn.database.booking
    booking = offer or next(iter(conversation.bookings), None)
    values = {"ref": booking and booking.reference, "car": entity.get("type"), "phone": entity.get("phone")}
    return conversation, replace(turn, draft=draft.format(**values, train=entity.get("train id", "").upper()))


SUPPORTED = [
    ("search", "There are 3 Chinese restaurants in the north. Would you like cheap or expensive?"),
    ("search", "How about Golden Wok, a moderately priced Chinese place at 191 Histon Road?"),
    ("search", "Golden Wok serves Chinese food. Their number is 01223 350688, postcode CB4 3HL."),
    ("search", "There are 3 Chinese restaurants, most of them expensive."),
    ("search", "Golden Wok is the only moderate one that fits."),
    ("search", "There are no cheap ones, but Golden Wok is moderate."),
    ("search", "I can book a table if you tell me the day. Shall I try 19:00?"),
    ("search", "Once it is booked I will give you the reference."),
    ("search", "Hello! No problem, I have three options for you."),
    ("none", "I am sorry, there are no Greek restaurants in the north. Would you like Italian instead?"),
    ("unlisted", "I'm sorry, I can't find the Hilton. Could you spell it?"),
    ("hotel", "Avalon is a 4-star guesthouse with free wifi but no parking."),
    ("hotel", "Avalon doesn't have free parking, it's in the moderate price range."),
    ("hotel", "No, it does not have parking. It does have internet."),
    ("hotel", "The wifi is free. Feel free to ask me more."),
    ("full", "I'm sorry, Golden Wok has nothing free on Friday at 18:30."),
    ("west", "Cafe Jello Gallery is a lovely, free place."),
    ("west", "There are 13 attractions in the west, including museums."),
    ("pool", "I don't have any information on the entrance fee, but you can call 01223902088."),
    ("train", "{train} leaves at 19:50 and arrives at 20:07, well before 20:45. It takes 17 minutes."),
    ("train", "There are 8 trains that arrive by 20:45. A ticket is £4.40."),
    ("train", "It departs Cambridge at 7:50 pm on Monday."),
    ("tickets", "I booked 3 tickets, 13.20 pounds in total. Your reference is {ref}."),
    ("free", "Shall I book Golden Wok for 4 people on Friday at 18:30?"),
    ("full", "I'm sorry, Golden Wok is fully booked on Friday at 18:30. Would 17:30 work?"),
    ("booked", "You are booked for four people on Friday at 6:30 pm. Reference: {ref}."),
    ("later", "Kambar costs 5 pounds. The phone number for Golden Wok is 01223350688."),
    ("later", "Your table is booked, and the reference is {ref}."),
    ("taxi", "I booked a {car} from Golden Wok to Kambar at 21:00. The contact number is {phone}."),
    ("bye", "You're welcome! Your reference is {ref}. Thank you for using the Cambridge TownInfo Centre."),
    ("police", "Parkside Police Station is at Parkside, Cambridge, CB11JG. Call 01223358966."),
]
UNSUPPORTED = [
    ("none", "There are no restaurants in the north.", "no match"),
    ("full", "I can book Golden Wok on Friday at 18:30.", "booking"),
    ("search", "Golden Wok is located at 01223350688.", "phone"),
    ("search", "I recommend the Jade Dragon.", "proper"),
    ("search", "Jade Dragon serves Chinese food.", "proper"),
    ("search", "Zorro is a nice place.", "proper"),
    ("search", "i recommend the jade dragon restaurant.", "proper"),
    ("search", "How about the Cambridge Restaurant?", "proper"),
    ("search", "Golden Wok and Hakka are both good.", "name"),
    ("search", "Golden Wok is in the south.", "area"),
    ("search", "How about Golden Wok, a cheap place?", "price range"),
    ("search", "I recommend Golden Wok. They serve Indian food.", "food"),
    ("search", "It is at 19 Histon Road.", "address"),
    ("search", "The postcode is CB43HX.", "postcode"),
    ("search", "There are seven such restaurants.", "choice"),
    ("search", "There are 3 expensive Chinese restaurants in the north.", "price range"),
    ("search", "Golden Wok is the only one that meets your needs.", "choice"),
    ("search", "They are all expensive.", "price range"),
    ("search", "Sorry, there are no Chinese restaurants in the north.", "no match"),
    ("search", "I couldn't find anything like that.", "no match"),
    ("search", "It opens at 17:00.", "time"),
    ("search", "A meal costs about 20 pounds.", "money"),
    ("none", "There are 2 Greek restaurants.", "choice"),
    ("hotel", "There are 1 places.", "choice"),
    ("none", "Yes, I have several Greek restaurants in the north.", "food"),
    ("none", "Sure, there are several to choose from.", "choice"),
    ("search", "Golden Wok serves Greek food.", "food"),
    ("hotel", "Parking is free.", "parking"),
    ("hotel", "All of them are free to use.", "money"),
    ("search", "Golden Wok gives you a complimentary dessert.", "money"),
    ("west", "There are 13 museums in the west.", "type"),
    ("none", "The phone number is 01223350688.", "phone"),
    ("unlisted", "The Hilton is a cheap hotel in the north.", "proper"),
    ("hotel", "Avalon has 3 stars.", "stars"),
    ("hotel", "Yes, it has free parking.", "parking"),
    ("hotel", "It does not have wifi.", "internet"),
    ("pool", "Entrance is free.", "entrance fee"),
    ("pool", "It's free!", "entrance fee"),
    ("pool", "It costs 2 pounds.", "money"),
    ("pool", "It is a museum.", "type"),
    ("train", "{train} arrives by 20:45.", "time"),
    ("train", "I have a train that arrives at 20:45.", "time"),
    ("train", "It leaves at 20:07 and arrives at 19:50.", "time"),
    ("train", "TR0000 would suit you.", "train id"),
    ("train", "It takes 50 minutes.", "duration"),
    ("booked", "The table will be reserved for 15 minutes. The reference is {ref}.", "duration"),
    ("taxi", "A {car} will come within 10 minutes. Call {phone}.", "duration"),
    ("train", "{train} leaves from Ely.", "station"),
    ("train", "{train} runs on Sunday.", "day"),
    ("tickets", "Booked! The total is 4.40 pounds. Your reference is {ref}.", "money"),
    ("free", "Your table is booked.", "booking"),
    ("free", "You're all set for Friday!", "booking"),
    ("free", "I'll book that for you now.", "booking"),
    ("free", "Your reference number is {ref}.", "ref"),
    ("free", "Sorry, they are fully booked.", "booking"),
    ("full", "Booking was successful.", "booking"),
    ("full", "Good news, that time is available.", "booking"),
    ("booked", "Booked for 5 people. Reference: {ref}.", "book people"),
    ("booked", "Done, reference {ref}. See you on Saturday.", "day"),
    ("booked", "Booked at 19:30. Reference: {ref}.", "time"),
    ("booked", "Booked. Reference: ABCD1234.", "ref"),
    ("booked", "Your table is booked.", "ref"),
    ("later", "Its phone number is 01223350688.", "phone"),
    ("later", "The phone number for Kambar is 01223350688.", "phone"),
    ("later", "The postcode for Golden Wok is CB43HL.", "postcode"),
    ("later", "I have booked Kambar for you.", "booking"),
    ("change", "I have booked it for 5 people.", "booking"),
    ("change", "I have changed your booking to 5 people.", "booking"),
    ("taxi", "I booked a {car}. The contact number is 01223350688.", "phone"),
    ("taxi", "I booked a purple Fiat. The contact number is {phone}.", "car"),
    ("taxi", "I booked a {car} from Kambar to Golden Wok. Call {phone}.", "name"),
    ("bye", "Your taxi is booked. Goodbye.", "booking"),
    ("police", "Call 01223999999.", "phone"),
    ("search", " ", "empty"),
]


@pytest.mark.parametrize(("name", "draft"), SUPPORTED)
def test_a_supported_reply_is_left_alone(venues, scenes, name, draft):
    conversation, turn = drafted(scenes, name, draft)
    repaired = repair(venues, conversation, turn)
    assert (repaired.repairs, repaired.response) == ((), turn.draft)


@pytest.mark.parametrize(("name", "draft", "kind"), UNSUPPORTED)
def test_an_unsupported_statement_is_found(venues, scenes, name, draft, kind):
    assert kind in {fault.kind for fault in find_faults(venues, *drafted(scenes, name, draft))}


@pytest.mark.parametrize(
    ("name", "draft", "response"),
    [
        ("search", "Golden Wok is in the south. Book it?", "Golden Wok is in the north. Book it?"),
        ("train", "{train} arrives by 20:45.", "{train} arrives by 20:07."),
        (
            "search",
            "The phone number for Golden Wok is CB43HL.",
            "The phone number for Golden Wok is 01223350688.",
        ),
        ("booked", "Booked. Reference: ABCD1234.", "Booked. Reference: {ref}."),
        ("booked", "Booked! Anything else?", "Booked! Your reference number is {ref}. Anything else?"),
        ("free", "Your table is booked. Anything else?", "Shall I book it?"),
        ("full", "Booking was successful.", "I am sorry, I could not book it on Friday at 18:30."),
        ("pool", "Entrance is free.", "I am sorry, I do not have the entrance fee."),
        (
            "none",
            "Try the Jade Dragon.",
            "I am sorry, I found no restaurant serving Greek food in the north.",
        ),
    ],
)
def test_repair_says_what_is_true(venues, scenes, name, draft, response):
    repaired = repair(venues, *drafted(scenes, name, draft))
    assert repaired.response == drafted(scenes, name, response)[1].draft
    assert repaired.repairs


@settings(max_examples=300)
@given(st.data())
def test_any_draft_streams_into_a_response_that_passes(venues, scenes, data):
    name = data.draw(st.sampled_from(sorted(scenes)))
    phrases = st.sampled_from([case[1] for case in SUPPORTED + UNSUPPORTED])
    noise = st.text(st.characters(exclude_characters="{}"), max_size=12)
    conversation, turn = drafted(scenes, name, " ".join(data.draw(st.lists(phrases | noise, max_size=4))))
    response = repair(venues, conversation, turn).response
    assert not find_faults(venues, conversation, replace(turn, draft=response))
    for end in range(0, len(turn.draft) + 1, 9):
        assert response.startswith(
            checked_prefix(venues, conversation, replace(turn, draft=turn.draft[:end]))
        )


def test_a_checked_sentence_streams_before_the_draft_ends(venues, scenes):
    growing = drafted(scenes, "search", "Golden Wok is in the south. Its phone number is 0122")
    assert checked_prefix(venues, *growing) == "Golden Wok is in the north."


@pytest.mark.parametrize("domain", [name for name in DOMAINS if DOMAINS[name].key])
def test_every_entity_can_be_described_in_words_that_pass(venues, domain):
    for entity in venues.rows(domain)[:120]:
        acts = [
            Act("inform", domain, slot, entity[slot]) for slot in DOMAINS[domain].attributes if slot in entity
        ]
        conversation, turn = scene(venues, domain, {}, "Tell me more.", acts)
        turn = replace(turn, database=replace(turn.database, entity=entity), draft=say(acts))
        assert not find_faults(venues, conversation, turn), turn.draft
        assert concept_errors(venues, acts, turn.draft)[:2] == (0, 0), turn.draft


def test_a_venue_whose_name_is_everyday_english_can_end_a_ride(venues):
    ride = RIDE | {"destination": "the place"}
    conversation, turn = scene(venues, "taxi", ride, "From golden wok to the place.", [Act("book", "taxi")])
    draft = "Your taxi from Golden Wok to The Place is booked: a {type}, {phone}."
    assert not find_faults(venues, conversation, replace(turn, draft=draft.format(**turn.booking.entity)))


def test_a_reference_is_not_taken_for_a_postcode(venues):
    assert [claim.kind for claim in find_claims(venues, "It is CB63B9OV, in CB63BO.")] == ["ref", "postcode"]


def test_say_writes_plain_english():
    facts = {"type": "guesthouse", "area": "north", "stars": "4", "parking": "no", "internet": "yes"}
    acts = [Act("inform", "hotel", *fact) for fact in facts.items()]
    acts += [Act("request", "hotel", "book stay"), Act("recommend", "hotel", "name", "avalon")]
    assert say(acts) == (
        "I recommend Avalon. It is a guesthouse in the north, has 4 stars and free wifi "
        "and does not have free parking. How many nights will you stay?"
    )


def test_concept_error_counts_missing_and_added_values(venues):
    acts = [Act("inform", "train", "leave at", "19:50"), Act("inform", "train", "price", "4.40 pounds")]
    acts += [Act("inform", "train", "choice", "8"), Act("request", "train", "book people")]
    assert concept_errors(venues, acts, "There are eight. One leaves at 7:50 pm, for £4.40.") == (0, 0, 3)
    assert concept_errors(venues, acts, "There are 8 trains. Call 01223350688 on Monday.") == (2, 2, 3)
