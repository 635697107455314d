"""The loop that plays a system against simulated users."""

import json
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luster.evaluation.simulation import answer_by_rules
from luster.simulator.diversity import diversity
from luster.simulator.episodes import Episode, advance, answerer, begin, play
from luster.simulator.user import MAX_TURNS, react, start
from luster.types import Act, Turn, Update, require_sendable
from luster.world.goals import draw_goals
from luster.world.ontology import DOMAINS


@pytest.fixture(scope="module")
def goals(venues):
    return draw_goals(venues, "development", 24)


@pytest.fixture(scope="module")
def played(goals):
    return {episode.goal.id: episode for episode in play(answer_by_rules, goals, batch_size=5)}


def test_every_goal_is_played_to_its_end(played, goals):
    assert played.keys() == {goal.id for goal in goals}
    assert sum(episode.user.outcome == "finished" for episode in played.values()) >= 23
    for episode in played.values():
        assert len(episode.conversation.messages) == 2 * len(episode.turns) + 1
        assert episode.conversation.seed == episode.goal.seed


def test_a_dialogue_does_not_depend_on_its_batch(played, goals):
    assert all(
        episode == played[episode.goal.id] for episode in play(answer_by_rules, goals[:7][::-1], batch_size=3)
    )


def test_the_seed_changes_the_user(goals):
    assert len({begin(goals[0], seed).user.utterance for seed in range(10)}) == 10


def test_the_user_hears_the_text_and_nothing_else(played, goals):
    whole = played[goals[0].id]
    replayed = begin(goals[0])
    for turn in whole.turns:
        [replayed] = advance([replayed], [Turn(response=turn.response)])
    assert replayed.users == whole.users
    [unheard] = advance([begin(goals[0])], [replace(whole.turns[0], response="")])
    assert unheard.user.heard == ()


def test_an_episode_survives_json(played):
    for episode in played.values():
        assert Episode.from_json(json.loads(json.dumps(episode.to_json()))) == episode


@pytest.mark.parametrize("text", ["", "Is there anything else?", "Goodbye.", "{x} <b> (a|b) \\1 é" * 200])
def test_users_give_up_on_a_constant_reply(goals, text):
    class Constant:
        def respond(self, conversations, sampling, seed):
            return (Update(at, Turn(response=text), done=True) for at in range(len(conversations)))

    for episode in play(answerer(Constant()), goals[: 1 if len(text) > 99 else 6]):
        assert episode.user.outcome == "gave up"
        assert len(episode.turns) < MAX_TURNS
        assert episode.sentiment < 0


def test_diversity_is_not_earned_by_values(venues):
    texts = ["A cheap table at Curry Garden for 2.", "A moderate table at The Nirala for six", "Thanks"]
    assert diversity(venues, texts) == {"words": 6, "bigrams": 6, "trigrams": 5, "unique": 2 / 3, "length": 5}


@settings(max_examples=150)
@given(number=st.integers(0, 23), seed=st.integers(0, 10**6))
def test_any_run_of_acts_gets_a_sendable_answer_and_an_end(venues, goals, number, seed):
    random, user = Random(seed), start(goals[number], seed, held_out=True)
    while not user.done:
        domain = DOMAINS[user.errands[-1].domain]
        entity = random.choice(venues.rows(domain.name) or [{"type": "red audi", "phone": "07123456789"}])
        possible = [Act("inform", domain.name, slot, entity.get(slot, "")) for slot in domain.attributes]
        possible += [Act("inform", domain.name, slot, "2") for slot in (*domain.slots, "ref", "choice")]
        possible += [Act("request", domain.name, slot) for slot in (*domain.slots, *domain.attributes)]
        possible += [Act(intent, domain.name) for intent in ("nooffer", "nobook", "book", "offerbook")] * 2
        heard = random.sample(possible, random.randint(0, 5))
        user = react(user, " and ".join(act.value for act in heard), heard)
        require_sendable(user.utterance)
        assert user.acts
        assert all(act.value for act in user.acts if act.intent == "inform" and act.slot)
    assert len(user.history) <= MAX_TURNS
