"""The rules behind the pages, on a real store, with systems whose replies the test controls."""

import threading
import time
from dataclasses import replace
from queue import SimpleQueue

import pytest
from markupsafe import Markup

from feedback_db import HUMAN, SIMULATOR, Store, StoreError
from luster.arena.arena import Arena
from luster.arena.chats import Setup
from luster.arena.loading import Loader
from luster.arena.rounds import SlotChange, state_changes
from luster.arena.simulations import simulated_setup
from luster.model.checkpoints import WEIGHTS, register
from luster.types import EXPLORING, GREEDY, Act, Conversation, LusterError, Turn, Update
from luster.ui.rendering import render
from luster.world.goals import Goal, Task
from luster.world.lookup import look_up
from luster.world.spelling import display


class Echo:
    """Says its name and the message. A message that names it after "fail" is too much for it."""

    def __init__(self, name):
        self.name = self.checkpoint = name
        self.calls, self.streamed = [], SimpleQueue()
        self.may_finish = threading.Event()
        self.may_finish.set()

    def respond(self, conversations, sampling=GREEDY, seed=0):
        [conversation] = conversations
        self.calls.append((conversation, sampling, seed))
        said = conversation.messages[-1].content
        if said == f"fail {self.name}":
            yield Update(0, Turn(), True, LusterError("The conversation is too long."))
            return
        turn = Turn(domain="hotel", state={"hotel": {"name": said}}, response="Well.")
        yield Update(0, turn)
        self.streamed.put(said)
        self.may_finish.wait()
        response = said.removeprefix("say ") if said.startswith("say ") else f"{self.name}: {said}"
        yield Update(0, replace(turn, response=response), done=True)


class Echoes(Loader):
    def __init__(self):
        super().__init__()
        self.systems = {name: Echo(name) for name in ("one", "two")}

    def names(self):
        return list(self.systems)

    def ready(self, name):
        return True

    def system(self, name):
        return self.systems[name]


class Rater:
    def __init__(self, path, token="ada"):
        self.arena = Arena(Store(path), Echoes())
        self.author = self.arena.store.sign_in(token)
        self.one, self.two = self.arena.loader.systems.values()
        self.chats, self.simulations = self.arena.chats, self.arena.simulations

    def start(self, mode="pick", with_goal=False, b="two"):
        self.chat = self.chats.start(self.author, Setup("one", b, mode, with_goal))

    def simulate(self):
        self.chat = self.chats.start(self.author, simulated_setup("one", "two"))

    def send(self, text, to=("a", "b")):
        self.chats.send(self.author, self.chat, text, to)

    def say(self, text, to=("a", "b")):
        self.send(text, to)
        return self.settled()

    def step(self):
        self.simulations.step(self.author, self.chat)
        return self.settled()

    def vote(self, choice):
        self.chats.vote(self.author, self.view().comparison.messages[-1].id, choice)

    def view(self):
        return self.arena.view(self.author, self.chat)

    def settled(self):
        while (view := self.view()).busy:
            time.sleep(0.01)
        return view


@pytest.fixture
def database(tmp_path):
    return tmp_path / "feedback.db"


@pytest.fixture
def rater(database):
    return Rater(database)


def history(system):
    return [message.content for message in system.calls[-1][0].messages]


def statuses(view):
    return [answer.status for answer in view.rounds[-1].answers]


def test_the_chosen_reply_continues_for_both_systems(rater):
    rater.start()
    assert rater.say("hi").rounds[0].takes_vote
    with pytest.raises(StoreError, match="Choose"):
        rater.send("too early")
    rater.vote("a")
    rater.vote("b")  # a slip can be put right until the next message
    view = rater.say("more")
    assert history(rater.one) == history(rater.two) == ["hi", "two: hi", "more"]
    assert (view.rounds[0].vote, view.trainable) == ("b", 1)


def test_ties_continue_with_either_side(rater):
    rater.start()
    for number in range(12):
        rater.say(str(number))
        rater.vote("tie")
    assert {message.continued for message in rater.view().comparison.messages} == {"a", "b"}


def test_identical_replies_are_shown_once_and_cost_no_vote(rater):
    rater.start()
    page = render("transcript", view=rater.say("say Good day."))
    assert page.count('class="response"') == 1
    assert "A is better" not in page
    assert rater.say("more").trainable == 0
    assert history(rater.two) == ["say Good day.", "Good day.", "more"]


def test_two_chats_keep_their_own_histories(rater):
    rater.start("two_chats")
    rater.say("both")
    rater.say("only b", ["b"])
    view = rater.say("again")
    assert history(rater.one) == ["both", "one: both", "again"]
    assert history(rater.two) == ["both", "two: both", "only b", "two: only b", "again"]
    assert [[answer.side for answer in shown.answers] for shown in view.rounds] == [
        ["a", "b"],
        ["b"],
        ["a", "b"],
    ]
    assert [shown.one_message for shown in view.rounds] == [True, False, True]
    # Each system's state is compared with its own last one.
    assert [answer.state["hotel"][0].before for answer in view.rounds[-1].answers] == ["both", "only b"]


def test_state_changes_are_marked():
    before = {"hotel": {"area": "north", "stars": "4", "parking": "yes"}, "taxi": {"leave at": "09:00"}}
    after = {"hotel": {"area": "east", "stars": "4", "book stay": "2"}}
    assert state_changes(before, after) == {
        "hotel": [
            SlotChange("area", "east", "changed", "north"),
            SlotChange("stars", "4", "kept"),
            SlotChange("book stay", "2", "new"),
            SlotChange("parking", "yes", "dropped"),
        ],
        "taxi": [SlotChange("leave at", "09:00", "dropped")],
    }


def test_a_system_facing_itself_samples_with_a_seed_for_each_side(rater):
    rater.start()
    rater.say("hi")
    assert rater.one.calls.pop()[1] == GREEDY
    rater.start(b="one")
    rater.say("hi")
    (_, first, first_seed), (_, second, second_seed) = rater.one.calls
    assert first == second == EXPLORING
    assert first_seed != second_seed


def test_both_systems_stream_at_once_and_nothing_unsaved_can_be_rated(rater):
    rater.start()
    rater.one.may_finish.clear()
    rater.two.may_finish.clear()
    rater.send("hi")
    assert rater.one.streamed.get(timeout=60) == rater.two.streamed.get(timeout=60) == "hi"
    view = rater.view()
    assert view.busy
    assert [(answer.status, answer.turn.response) for answer in view.rounds[0].answers] == [
        ("writing", "Well.")
    ] * 2
    assert 'data-event="rate"' not in render("transcript", view=view)
    with pytest.raises(LusterError, match="Wait"):
        rater.send("hurry")
    rater.chats.resume(rater.author, rater.chat)  # a reload starts nothing twice
    rater.one.may_finish.set()
    rater.two.may_finish.set()
    assert statuses(rater.settled()) == ["saved", "saved"]
    assert len(rater.one.calls) == 1


def test_a_restart_answers_the_message_that_it_cut_short(rater, database):
    rater.start()
    [message] = rater.arena.store.add_message(rater.author, rater.chat, "hi")
    rater.arena.store.add_reply(rater.author, message, "a", Turn(response="Before.").to_json())
    after = Rater(database)
    [found] = after.chats.recent(after.author, simulated=False)
    after.chat = found.id
    assert statuses(after.view()) == ["saved", "failed"]
    after.chats.resume(after.author, after.chat)
    assert [answer.turn.response for answer in after.settled().rounds[0].answers] == ["Before.", "two: hi"]


def test_a_failure_costs_only_that_reply(rater):
    rater.start()
    view = rater.say("fail one")
    assert statuses(view) == ["failed", "saved"]
    assert "The conversation is too long." in render("transcript", view=view)
    view = rater.say("next")
    assert history(rater.one) == ["fail one", "two: fail one", "next"]
    assert [answer.status for answer in view.rounds[0].answers] == ["unanswered", "saved"]


def test_a_reply_that_the_store_refuses_is_not_shown_as_saved(rater, monkeypatch):
    def full(*arguments):
        raise StoreError("The disk is full.")

    rater.start()
    with monkeypatch.context() as patch:
        patch.setattr(rater.arena.store, "add_reply", full)
        assert [answer.problem for answer in rater.say("hi").rounds[0].answers] == ["The disk is full."] * 2
    rater.chats.resume(rater.author, rater.chat)
    assert statuses(rater.settled()) == ["saved", "saved"]


@pytest.mark.parametrize(("text", "complaint"), [(" \n", "empty"), ("x" * 1001, "limit is 1,000")])
def test_a_bad_message_is_refused_and_not_stored(rater, text, complaint):
    rater.start()
    with pytest.raises(LusterError, match=complaint):
        rater.send(text)
    assert not rater.view().rounds


def test_nobody_else_can_read_or_drive_a_conversation(rater, database):
    rater.simulate()
    message = rater.step().comparison.messages[0].id
    other = Rater(database, "bob")
    other.chat = rater.chat
    assert not other.chats.recent(other.author, simulated=True)
    for intrusion in (
        other.view,
        other.step,
        lambda: other.send("mine now"),
        lambda: other.chats.vote(other.author, message, "a"),
        lambda: other.chats.resume(other.author, other.chat),
        lambda: other.simulations.run(other.author, other.chat),
        lambda: other.simulations.pause(other.author, other.chat),
    ):
        with pytest.raises(StoreError, match="no such conversation"):
            intrusion()


def test_trying_the_controls_reuses_an_unused_conversation(rater):
    setup = Setup("one", "two")
    rater.chat = rater.chats.blank(rater.author, setup)
    assert rater.chats.blank(rater.author, setup._replace(mode="two_chats")) != rater.chat
    assert rater.chats.blank(rater.author, setup) == rater.chat
    rater.say("hi")
    assert rater.chats.blank(rater.author, setup) != rater.chat
    with pytest.raises(LusterError, match="no system called three"):
        rater.start(b="three")


def test_people_get_training_goals_with_their_seed(rater):
    rater.start(with_goal=True)
    goal = Goal.from_json(rater.say("hi").comparison.goal)
    assert (goal.set, rater.one.calls[0][0].seed) == ("training", goal.seed)


def test_the_checklist_follows_each_chat(rater, venues):
    venue = venues.rows("restaurant")[0]
    task = Task("restaurant", {"area": venue["area"]}, requests=("phone",))
    goal = Goal("test", "training", 0, (task,)).to_json()
    rater.chat = rater.arena.store.start_comparison(
        rater.author, "two_chats", "one", "two", goal=goal, settings={"sampling": {}}
    )
    rater.say(f"say I recommend {display('name', venue['name'])}.")
    view = rater.say(f"say Its phone number is {venue['phone']}.", ["a"])
    assert [check.done for check in view.verdicts["a"].checks] == [True, True]
    assert [check.done for check in view.verdicts["b"].checks] == [True, False]
    assert "Met" in render("goal", view=view)


def test_every_step_of_a_turn_is_shown(rater, venues):
    slots = {"name": "zizzi cambridge", "book day": "friday", "book people": "2", "book time": "19:00"}
    found = look_up(venues, Conversation(), "restaurant", slots)
    turn = Turn(
        emotion="excited",
        conduct="enthusiastic",
        probabilities={"emotion": {"excited": 0.816}, "conduct": {"enthusiastic": 0.5}},
        domain="restaurant",
        state={"restaurant": slots},
        database=found,
        booking=found.booking,
        actions=(
            Act("inform", "restaurant", "area", "centre"),
            Act("inform", "restaurant", "food", "italian"),
        ),
        draft="Call 123.",
        repairs=("No such number.",),
        response="Booked.",
    )
    rater.start("two_chats")
    [message] = rater.arena.store.add_message(rater.author, rater.chat, "hi", ["a"])
    rater.arena.store.add_reply(rater.author, message, "a", turn.to_json())
    text = Markup(render("transcript", view=rater.view())).striptags()
    for expected in (
        "Emotion excited 82% Conduct enthusiastic 50%",
        "State restaurant name Zizzi Cambridge book day Friday",
        "Database 1 match Zizzi Cambridge",
        f"Booked {found.booking.reference.upper()}: day Friday, people 2, time 19:00",
        "Actions inform area centre, food Italian",
        "Repairs No such number. Draft: Call 123.",
    ):
        assert expected in text


def test_what_people_and_models_write_stays_text(rater):
    markup = "<img src=x onerror='alert(1)'>"
    rater.start()
    rater.say(markup)
    rater.arena.store.comment(rater.author, rater.chat, markup)
    view = rater.view()
    pages = [render(name, view=view) for name in ("transcript", "commented")]
    for page in (*pages, render("history", comparisons=[view.comparison], current=0)):
        assert "&lt;img" in page
        assert "<img" not in page.lower()


def test_the_simulated_user_talks_to_both_and_its_labels_are_kept_apart(rater):
    rater.simulate()
    assert rater.step().rounds[0].one_message
    rater.simulations.run(rater.author, rater.chat)
    view = rater.settled()
    assert view.speakers == {"a": "gave up", "b": "gave up"}  # an echo gets nothing done
    assert not view.comparison.messages[-1].replies
    assert not rater.simulations.step(rater.author, rater.chat)
    replies = sum(len(message.replies) for message in view.comparison.messages)
    assert (view.simulated, view.trainable) == (replies, 0)
    assert all(answer.rating is None for shown in view.rounds for answer in shown.answers)

    rater.arena.store.rate_reply(rater.author, view.comparison.messages[0].id, "a", 1)
    assert [rating.source for rating in rater.arena.store.snapshot().ratings] == [HUMAN]
    assert len(rater.arena.store.snapshot([SIMULATOR]).ratings) == replies


def test_a_simulation_goes_on_after_a_restart_and_a_person_can_take_over(rater, database):
    rater.simulate()
    rater.step()
    after = Rater(database)
    after.chat = rater.chat
    after.simulations.take_over(after.author, after.chat, "Let me try.", ["a"])
    after.settled()
    view = after.step()
    assert view.speakers == {"a": "person", "b": "simulator"}
    assert history(after.one)[2:] == ["Let me try."]
    assert (len(view.emotions("a")), len(view.emotions("b"))) == (1, 2)


def test_pausing_stops_after_the_replies_in_hand(rater):
    rater.simulate()
    rater.one.may_finish.clear()
    rater.simulations.run(rater.author, rater.chat)
    rater.simulations.pause(rater.author, rater.chat)
    rater.one.may_finish.set()
    assert len(rater.settled().rounds) == 1


def test_a_new_checkpoint_is_offered_and_a_broken_one_says_why(fresh_home):
    loader = Loader()
    assert "broken" not in loader.names()
    settings = {"backbone": "no/such/model", "revision": None, "emotional": True, "training": {}}
    register("broken", lambda folder: (folder / WEIGHTS).write_bytes(b""), **settings)
    assert "broken" in loader.names()
    with pytest.raises(LusterError, match="no/such/model"):
        loader.system("broken")
    assert "could not be downloaded" in render("loading", progress=loader.progress("broken"))
    assert not loader.progress("another").failures
