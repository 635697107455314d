import pytest

from luster.grounding.state import grounded
from luster.types import Message


@pytest.mark.parametrize(
    ("said", "domain", "slot", "tracked", "meant"),
    [
        ("Book Loch Fyne.", "restaurant", "name", "llyn fyne", "loch fyne"),
        ("From Cambridge.", "train", "departure", "cambridge university botanic gardens", "cambridge"),
        (
            "From London Liverpool Street.",
            "train",
            "departure",
            "london kings cross",
            "london liverpool street",
        ),
        ("To Castle Galleries.", "taxi", "destination", "castle gallery house", "castle galleries"),
        (
            "To Alpha-Milton Guest House and back",
            "taxi",
            "destination",
            "a and b guest house",
            "alpha-milton guest house",
        ),
        ("To Curry King.", "taxi", "destination", "curry queen", "curry king"),
        ("From Curry King to curry qeen", "taxi", "destination", "curry queen", "curry queen"),
        ("Not Loch Fyne but the Lock Inn.", "restaurant", "name", "lock inn", "lock inn"),
        ("Not Curry King but the curry qeen.", "restaurant", "name", "curry queen", "curry queen"),
        ("A cab at 11pm.", "taxi", "leave at", "11:00", "23:00"),
        ("A table at noon.", "restaurant", "book time", "14:00", "12:00"),
        ("A table at 7:30.", "restaurant", "book time", "19:30", "19:30"),
        ("A table at seven, and a cab at 6pm.", "restaurant", "book time", "19:00", "19:00"),
        ("From London.", "train", "departure", "london kings cross", "london kings cross"),
    ],
)
def test_a_garbled_value_becomes_the_one_that_was_said(venues, said, domain, slot, tracked, meant):
    assert grounded(venues, [Message("user", said)], domain, {slot: tracked}) == {slot: meant}


def test_a_terse_route_gives_both_ends(venues):
    slots = grounded(venues, [Message("user", "train ely to cambridge")], "train", {"destination": "ely"})
    assert slots == {"departure": "ely", "destination": "cambridge"}


@pytest.mark.parametrize(
    ("text", "tracked", "right"),
    [
        ("NO. I said SOUTH", {"area": "north"}, {"area": "south"}),
        ("I clearly asked for a cheap one", {"price range": "moderate"}, {"price range": "cheap"}),
        ("I never said south", {"area": "north"}, {"area": "north"}),
        ("I said south, not north!", {"area": "north"}, {"area": "south"}),
        ("I know I said south, but make it north", {"area": "north"}, {"area": "north"}),
        ("I said no parking", {"internet": "yes"}, {"internet": "yes"}),
        ("What about the Marriott?", {"name": "marriott lodge"}, {"name": "huntingdon marriott hotel"}),
        ("What about the Hilton?", {"name": "hilton lodge"}, {"name": "hilton lodge"}),
    ],
)
def test_what_the_user_insists_on_or_half_names_is_taken_as_said(venues, text, tracked, right):
    assert grounded(venues, [Message("user", text)], "hotel", tracked) == right


@pytest.mark.parametrize(
    ("said", "tracked", "meant"),
    [
        ("Book it Thursday to Saturday for 3 people.", ("thursday", "1"), ("thursday", "2")),
        ("friday-monday", ("monday", "1"), ("friday", "3")),
        ("Arriving Sunday and leaving on Tuesday.", ("sunday", "3"), ("sunday", "2")),
        ("Please change Friday to Monday.", ("monday", "1"), ("monday", "1")),
        ("Thursday to Saturday. No, make it one night.", ("thursday", "1"), ("thursday", "1")),
        ("Thursday to Saturday. No, start on Monday.", ("monday", "2"), ("monday", "2")),
    ],
)
def test_a_stay_given_by_its_ends_is_counted(venues, said, tracked, meant):
    slots = dict(zip(("book day", "book stay"), tracked, strict=True))
    assert tuple(grounded(venues, [Message("user", said)], "hotel", slots).values()) == meant
