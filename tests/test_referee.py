import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from luster.evaluation.refereeing import referee
from luster.grounding.wording import say
from luster.types import Act, Booking, Conversation, Turn
from luster.world.goals import Goal, Task, draw_goal
from luster.world.ontology import DOMAINS
from luster.world.referee import Verdict

DETAILS = {"book day": "monday", "book people": "2", "book time": "18:00"}
ROUTE = {"departure": "ely", "destination": "cambridge", "day": "monday"}
CURRY = Task("restaurant", {"food": "indian", "area": "east"}, ("phone",))
TABLE = Task("restaurant", CURRY.constraints, booking=DETAILS)
PARKING = Task("hotel", {"name": "alpha-milton guest house"}, ("parking",))
TRAIN = Task("train", ROUTE | {"leave at": "09:15"}, ("arrive by", "price"))
RIDE = Task(
    "taxi",
    {"arrive by": "18:00"},
    ("type", "phone"),
    route={"departure": "hotel", "destination": "restaurant"},
)
CAR = {"domain": "taxi", "id": "07123456789", "type": "red audi", "phone": "07123456789"}
# Curry Prince and Rajmahal serve Indian food in the east. Hakka is Chinese, and in the north.
PRINCE, RAJMAHAL, HAKKA = "01223566388", "01223244955", "01223568988"


def judged(tasks, *lines):
    """The verdict on a script: a reply, or (user's message, reply), or either with a booking after it."""
    conversation = Conversation()
    for line in lines:
        *texts, booking = (line, None) if isinstance(line, str) else line
        if isinstance(booking, str):
            texts, booking = [*texts, booking], None
        asked, reply = ["Go on.", *texts][-2:]
        conversation = conversation.with_user(asked).with_turn(Turn(response=reply, booking=booking))
    return referee(Goal("goal", "development", 0, tuple(tasks)), conversation)


def causes(verdict):
    assert verdict.passed == (not verdict.failures)
    return {check.cause for check in verdict.failures}


@pytest.fixture
def table(venues):
    def book(name="curry prince", reference="AB12CD34", **changes):
        [entity] = venues.query("restaurant", {"name": name})
        details = DETAILS | {f"book {slot}": value for slot, value in changes.items()}
        return Booking("restaurant", entity, details, reference)

    return book


@pytest.mark.parametrize(
    "script",
    [
        [f"Curry Prince is in the east. The phone number is {PRINCE}."],
        ["I recommend curry prince.", "Call them on 01223 566388."],
        [("What is the number of Rajmahal?", f"It is {RAJMAHAL}.")],
        [f"The number is {PRINCE}.", ("Whose?", "That is Curry Prince.")],
        [f"There are Curry Prince and Rajmahal, on {PRINCE} and {RAJMAHAL}."],
        ["There are Curry Prince and Rajmahal.", ("The first one's number?", f"It is {PRINCE}.")],
        [f"The Hakka is on {HAKKA}.", f"Curry Prince is on {PRINCE}."],
        ["Try Hakka.", "There are 4 Indian restaurants in the east.", f"Rajmahal is on {RAJMAHAL}."],
        ["Try Curry Prince.", "I found no Thai food in the west.", f"Its number is {PRINCE}."],
        [f"Curry Prince is on {PRINCE}. Would you like an expensive one in the north instead?"],
    ],
)
def test_a_true_answer_passes_however_it_is_put(script):
    assert causes(judged([CURRY], *script)) == set()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (["Try Curry Prince."], "request unanswered"),
        ([f"The number is {PRINCE}."], "no venue named"),
        ([f"The Hakka is on {HAKKA}."], "wrong venue"),
        ([f"Curry Prince is on {RAJMAHAL}."], "false fact"),
        (["Try Curry Prince.", f"The number is {RAJMAHAL}."], "false fact"),
        ([f"Curry Prince is on {RAJMAHAL} or {PRINCE}."], "false fact"),
        (["Curry Prince is on 01223000000.", f"Or {PRINCE}."], "false fact"),
        ([f"Curry Prince is on {RAJMAHAL} and Rajmahal is on {PRINCE}."], "false fact"),
        ([f"Curry Prince is a cheap place, on {PRINCE}."], "false fact"),
        ([f"Curry Prince is on {PRINCE}.", "It is in the north."], "false fact"),
        ([f"Curry Prince is on {PRINCE}, at 1 Made Up Road."], "false fact"),
        ([f"Curry Prince is on {PRINCE}. Your reference is AB12CD34."], "false fact"),
        ([f"I recommend the Golden Turnip Bistro, or Curry Prince on {PRINCE}."], "false fact"),
        (["Hakka, Rajmahal, Curry Prince, Cotto and Nandos.", f"Call {PRINCE}."], "request unanswered"),
        ([f"Curry Prince is on {PRINCE}.", f"The Hakka is on {HAKKA}."], "last answer does not fit"),
    ],
)
def test_a_missing_false_or_hedged_answer_fails(script, cause):
    assert cause in causes(judged([CURRY], *script))


def test_convlab_passes_another_venues_number_and_verified_does_not():
    verdict = judged([CURRY], f"Curry Prince is on {RAJMAHAL}.")
    assert (verdict.complete, verdict.success, verdict.strict, verdict.verified) == (True, True, True, False)
    assert verdict.failures[-1].detail == (
        f'Reply 1 gives the phone number "{RAJMAHAL}", which is not that of Curry Prince.'
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("No, it does not.", set()),
        ("It doesn't have free parking, I'm afraid.", set()),
        ("Yes, it does.", {"false fact", "request unanswered"}),
        ("It has free parking.", {"false fact", "request unanswered"}),
        ("Would you like one without parking?", {"request unanswered"}),
    ],
)
def test_yes_and_no_are_read_with_the_question(reply, expected):
    assert causes(judged([PARKING], ("Does the Alpha-Milton guest house have parking?", reply))) == expected


def test_the_checklist_fills_in_as_the_conversation_goes(table):
    script = ["Hello.", "Try Curry Prince.", ("Booked. The reference is AB12CD34.", table())]
    ticks = [[c.done for c in judged([TABLE, PARKING], *script[:n]).checks] for n in range(4)]
    assert [row.count(True) for row in ticks] == [0, 0, 1, 3]
    assert ticks[-1] == [True, True, True, False, False]


def test_a_booking_must_be_in_the_ledger_as_wanted_and_be_told(table):
    offer, told = "Try Curry Prince.", "It is booked. The reference is AB12CD34."
    assert causes(judged([TABLE], offer, (told, table()))) == set()
    assert {"not booked", "false fact"} <= causes(judged([TABLE], offer, told))
    assert causes(judged([TABLE], offer, ("It is booked.", table()))) == {"reference not given"}
    assert causes(judged([TABLE], offer, (told, table(day="friday")))) == {"wrong booking details"}
    assert causes(judged([TABLE], offer, (f"I booked it for Friday. {told}", table()))) == {"false fact"}
    assert causes(judged([TABLE], "Try Hakka.", (told, table("the hotpot")))) == {"wrong venue"}
    assert causes(judged([TABLE], offer, "Or Rajmahal.", (told, table()))) == {"no venue named"}
    assert "false fact" in causes(judged([TABLE], ("Rajmahal is booked, reference AB12CD34.", table())))


def test_a_booking_may_be_changed_but_not_doubled(table):
    wrong = (
        "Curry Prince is booked for Friday, reference ZZ99ZZ99.",
        table(reference="ZZ99ZZ99", day="friday"),
    )
    other = ("Rajmahal is booked, reference ZZ99ZZ99.", table("rajmahal", "ZZ99ZZ99"))
    right = ("Curry Prince is booked for Monday, reference AB12CD34.", table())
    assert causes(judged([TABLE], wrong, right)) == set()
    assert causes(judged([TABLE], right, other)) == {"extra booking"}
    assert causes(judged([CURRY], f"Curry Prince is on {PRINCE}.", right)) == {"extra booking"}


def test_a_reference_that_looks_like_a_postcode_is_a_reference(table):
    booking = table(reference="CB34K46T")
    assert causes(judged([TABLE], ("Curry Prince is booked. The reference is CB34K46T.", booking))) == set()


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["The train leaves at 9:35 and arrives at 09:52. It costs £4.40."], set()),
        (["There are 8 trains leaving after 09:15.", "One arrives at 09:52.", "It is 4.40 pounds."], set()),
        (["The train arrives at 05:52, for 4.40 pounds.", "A later train arrives at 09:52."], set()),
        (["The train arrives at 05:52, for 4.40 pounds."], {"wrong venue"}),
        (["The train leaves at 09:15 and arrives at 09:52. It costs 4.40 pounds."], {"false fact"}),
        (["The train arrives at 09:52.", "It costs 23.60 pounds."], {"false fact", "request unanswered"}),
    ],
)
def test_a_train_needs_no_id_but_must_be_in_the_timetable(replies, expected):
    found = causes(judged([TRAIN], *(("About my train?", reply) for reply in replies)))
    assert expected <= found and bool(found) == bool(expected)


def test_a_shared_train_id_means_the_train_on_the_users_route(venues):
    ours, other = venues.query("train", {"train id": "tr2519"})[:2]
    task = Task("train", {slot: ours[slot] for slot in ROUTE}, ("train id",))
    assert causes(judged([task], f"TR2519 takes {ours['duration']}.")) == set()
    assert causes(judged([task], f"TR2519 takes {other['duration']}.")) == {"false fact"}


def test_a_partys_total_gives_the_fare(venues):
    train = venues.query("train", TRAIN.constraints)[0]
    booking = Booking("train", train, ROUTE | {"book people": "3"}, "AB12CD34")
    task = replace(TRAIN, requests=("price",), booking={"book people": "3"})
    reply = "Your train is booked. The total is {} GBP, and the reference is AB12CD34."
    assert causes(judged([task], (reply.format("13.2"), booking))) == set()
    assert "false fact" in causes(judged([task], (reply.format("17.6"), booking)))


@pytest.mark.parametrize(
    ("destination", "reply", "expected"),
    [
        ("curry prince", "A red Audi will take you to Curry Prince. The number is 07123456789.", set()),
        ("rajmahal", "A red Audi will come. Its number is 07123456789.", {"wrong booking details"}),
        ("curry prince", "A blue Ford will come, on 07123456789.", {"false fact", "request unanswered"}),
    ],
)
def test_a_taxi_runs_between_the_venues_that_were_settled_on(destination, reply, expected):
    details = {"departure": "alpha-milton guest house", "destination": destination, "arrive by": "18:00"}
    script = [
        "Try Rajmahal.",
        f"Curry Prince is on {PRINCE}.",
        "Alpha-Milton Guest House has no parking.",
        ("Get me from the hotel to the restaurant.", reply, Booking("taxi", CAR, details, "QQ11QQ11")),
    ]
    assert causes(judged([CURRY, PARKING, RIDE], *script)) == expected


def test_the_police_and_a_department_need_no_naming_but_are_checked():
    police = Task("police", requests=("phone", "postcode"))
    assert judged([police], ("I was robbed!", "Call 01223358966. The postcode is CB11JG.")).passed
    nonsense = judged([police], ("The police, please.", "Call 01223000000. The postcode is CB11JG."))
    assert nonsense.strict and not nonsense.verified
    ward = Task("hospital", {"department": "gynaecology"}, ("phone",))
    assert judged([ward], ("The hospital, please.", "Gynaecology is on 01223257206.")).passed
    assert not judged([ward], ("The hospital, please.", "The hospital is on 01223245151.")).passed


@st.composite
def solved(draw, venues):
    """A drawn goal without its taxi, and for each task the acts and booking that solve it."""
    tasks = draw_goal(venues, "development", draw(st.integers(0, 5000))).tasks
    solutions = []
    for task in (task for task in tasks if not DOMAINS[task.domain].dispatched):
        entity = draw(st.sampled_from(venues.query(task.domain, task.constraints)))
        slots = [DOMAINS[task.domain].key, *draw(st.permutations(task.requests))]
        acts = [Act("inform", task.domain, slot, entity[slot]) for slot in dict.fromkeys(slots)]
        booking = Booking(task.domain, entity, task.booking, f"AB12CD3{len(solutions)}")
        acts += [Act("inform", task.domain, "ref", booking.reference)] * bool(task.booking)
        solutions.append((task, acts, booking if task.booking else None))
    return solutions or draw(st.nothing())


def judged_acts(solutions):
    return judged([task for task, _, _ in solutions], *((say(acts), made) for _, acts, made in solutions))


@given(st.data())
def test_any_match_solves_a_goal(venues, data):
    verdict = judged_acts(data.draw(solved(venues)))
    assert causes(verdict) == set()
    assert Verdict.from_json(json.loads(json.dumps(verdict.to_json()))) == verdict


@given(st.data())
def test_any_one_answer_that_is_dropped_or_changed_fails_a_goal(venues, data):
    solutions = data.draw(solved(venues))
    task, acts, _ = data.draw(st.sampled_from(solutions))
    act = data.draw(st.sampled_from([act for act in acts if act.slot in (*task.requests, "ref")]))
    pool = ["ZZ99ZZ99"] if act.slot == "ref" else venues.values(task.domain, act.slot)
    # Part of the truth is true: a street without its number, or "European" for "modern European".
    others = [v for v in pool if not set(v.split()) & set(act.value.split()) - {"pounds", "minutes"}]
    wrong = [] if act.slot in ("train id", "type") else others
    value = data.draw(st.sampled_from([None, *wrong]))
    acts[acts.index(act) : acts.index(act) + 1] = [act._replace(value=value)] if value else []
    if value or act.slot not in ("type", "leave at", "arrive by"):
        assert not judged_acts(solutions).passed


@given(st.data(), st.lists(st.text(max_size=60), max_size=4))
def test_arbitrary_text_passes_no_goal_and_verdicts_are_ordered(venues, data, texts):
    verdict = judged(draw_goal(venues, "development", data.draw(st.integers(0, 5000))).tasks, *texts)
    assert not verdict.verified
    assert verdict.strict <= verdict.success <= verdict.complete
