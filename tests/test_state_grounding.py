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
        ("Not Loch Fyne but the Lock Inn.", "restaurant", "name", "lock inn", "lock inn"),
        ("Not Curry King but the curry qeen.", "restaurant", "name", "curry queen", "curry queen"),
        ("From London.", "train", "departure", "london kings cross", "london kings cross"),
    ],
)
def test_a_garbled_name_becomes_the_one_that_was_said(venues, said, domain, slot, tracked, meant):
    assert grounded(venues, [Message("user", said)], domain, {slot: tracked}) == {slot: meant}
