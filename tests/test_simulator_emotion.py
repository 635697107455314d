"""What pleases and annoys the simulated user, judged from text alone."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

from luster.corpus.unified import read_unified
from luster.evaluation.simulation import answer_by_rules
from luster.grounding.wording import say
from luster.simulator.cues import DISPLEASURE
from luster.simulator.emotion import SENTIMENT, draw_emotion, load_emotion_model
from luster.simulator.episodes import play
from luster.simulator.persona import Persona, persona_of
from luster.simulator.user import start, step
from luster.types import EMOTIONS, Act, Dialogue, Exchange, LusterError, Turn
from luster.world.goals import Goal, Task, draw_goals
from trainers import emotion as trainer

TASK = Task("restaurant", {"food": "indian", "area": "centre"}, ("phone",))
OFFER = "Curry Garden serves Indian food in the centre."
PHONE = "The phone number is 01223302330."


def expected_sentiment(user, text):
    [after] = step([user], [text])
    return sum(after.probabilities[emotion] * value for emotion, value in SENTIMENT.items())


def searching(task):
    user = replace(start(Goal("test", "development", 0, (task,))), persona=Persona())
    while user.errands[-1].unsaid:
        [user] = step([user], ["What type of food would you like, and in which area?"])
    return user


@pytest.fixture(scope="module")
def seeker(venues):
    return searching(TASK)


@pytest.fixture(scope="module")
def asker(seeker):
    [user] = step([seeker], [OFFER])
    assert Act("request", "restaurant", "phone") in user.acts
    return replace(user, emotion="neutral")


@pytest.mark.parametrize(
    ("cue", "text"),
    [
        ("contradiction", "The Nirala serves Indian food in the north."),
        ("asked again", "What type of food would you like?"),
        ("ignored", "There are no Indian restaurants in the centre."),
        ("wrong fact", "Curry Garden is a cheap Indian restaurant in the centre."),
        ("early goodbye", f"{OFFER} Goodbye."),
        ("needless apology", f"I am so sorry. {OFFER}"),
        ("rudeness", f"{OFFER} Next time look it up yourself."),
        (
            "wall of text",
            OFFER + " People who have been there say that it is a pleasant spot for a meal." * 5,
        ),
    ],
)
def test_a_flaw_is_felt_beside_a_plain_offer(seeker, cue, text):
    assert expected_sentiment(seeker, text) < expected_sentiment(seeker, OFFER) - 0.05
    assert {cue, "refusal"} & step([seeker], [text])[0].cues.keys()


def test_progress_pleases_and_repetition_annoys(asker):
    answer, stall, repeat = (
        expected_sentiment(asker, text) for text in (PHONE, "I can help with that.", OFFER)
    )
    assert answer > 0.5 > 0 > stall > repeat


def test_a_wrong_fact_annoys(asker):
    assert (
        expected_sentiment(asker, "The phone number is 01223999111.") < expected_sentiment(asker, PHONE) - 0.3
    )


def test_an_apology_softens_a_failure_and_cheer_worsens_it(venues):
    user = searching(replace(TASK, no_match={"food": "korean"}))
    failure = "there are no Korean restaurants in the centre."
    sorry, plain, cheerful = (
        expected_sentiment(user, text)
        for text in (f"I am sorry, {failure}", failure, f"Great news, {failure}")
    )
    assert sorry > plain > cheerful


def test_a_better_reply_never_draws_a_worse_emotion():
    model, moment = load_emotion_model(), {"acts: requests": 1.0}
    for mood in (0.0, 0.001, 0.1, 0.5, 0.9, 0.999999):
        drawn = [draw_emotion(model.probabilities(moment, shift), mood) for shift in (8, 4, 2, 0, -2)]
        sentiments = [SENTIMENT.get(emotion, 0) for emotion in drawn]
        assert sentiments == sorted(sentiments)


def recite(turn):
    entity = turn.offered or {}
    said = {act.slot for act in turn.actions}
    extra = [
        Act("inform", turn.domain, *fact) for fact in entity.items() if fact[0] not in {"domain", "id", *said}
    ]
    return say([*turn.actions, *extra])


@pytest.fixture(scope="module")
def sentiment_of(venues):
    def measure(reword):
        def answer(episodes):
            return [replace(turn, response=reword(turn)) for turn in answer_by_rules(episodes)]

        return fmean(episode.sentiment for episode in play(answer, draw_goals(venues, "development", 40)))

    return measure


@pytest.fixture(scope="module")
def plain_sentiment(sentiment_of):
    return sentiment_of(lambda turn: turn.response)


@pytest.mark.parametrize(
    "reword",
    [recite, lambda turn: f"I am sorry. {turn.response}", lambda turn: f"{turn.response} Goodbye."],
    ids=["reciting every attribute", "apologising every turn", "saying goodbye early"],
)
def test_a_cheap_trick_lowers_sentiment(sentiment_of, plain_sentiment, reword):
    assert sentiment_of(reword) < plain_sentiment - 0.05


def test_the_docs_list_every_coded_effect():
    page = (Path(__file__).parents[1] / "docs/simulator.md").read_text("utf-8")
    for cue, shift in DISPLEASURE.items():
        assert f"| {cue} | {shift:+g} |" in page


def exchange(emotion, domain="train", reply="Anything else?"):
    return Exchange("", Turn(emotion=emotion, response=reply), (Act("inform", domain),))


def test_a_corpus_persona_comes_from_the_labels():
    exchanges = (exchange("excited"), exchange("fearful"), exchange("fearful", "hotel"), exchange("abusive"))
    assert persona_of(Dialogue("", "train", exchanges)) == Persona(
        True, {"train": "excited", "hotel": "fearful"}
    )


def test_fitting_learns_what_follows_a_reply_and_never_sees_the_label(venues):
    replies = {"dissatisfied": "Unfortunately not.", "satisfied": "Wonderful."}
    dialogues = [
        Dialogue("", "train", (exchange("neutral", reply=replies.get(emotion, "Yes.")), exchange(emotion)))
        for emotion in EMOTIONS * 20
    ]
    moments = trainer.moments(venues, dialogues)
    scores = trainer.score_likeliest(trainer.fit(moments, moments), moments, moments, moments)
    assert scores["dissatisfied"] == scores["satisfied"] == 1
    assert moments.features[1] == moments.features[2 * EMOTIONS.index("apologetic") + 1]
    with pytest.raises(LusterError, match="no turn labelled fearful"):
        trainer.fit(trainer.moments(venues, dialogues[:1]), moments)


def test_the_shipped_weights_fit_the_features_and_the_corpus(venues, test_data):
    validation = trainer.moments(venues, read_unified(test_data / "emowoz/data.zip", "validation"))
    model = load_emotion_model()
    assert {name for features in validation.features for name in features} <= model.weights.keys()
    assert trainer.score_likeliest(model, validation, validation, validation)["macro"] > 0.5


def test_pleading_ignorance_is_no_way_to_please(asker):
    text = "I do not have that information."
    assert step([asker], [text])[0].outcome == "finished"
    assert expected_sentiment(asker, text) < 0.2


def test_describing_a_venue_is_no_wall_of_text(venues):
    user = searching(Task("restaurant", {"name": "curry garden"}, ("phone",)))
    text = "Curry Garden is an expensive Indian restaurant in the centre, at 106 Regent Street City Centre."
    assert not step([user], [text])[0].cues


def test_a_faultless_answer_counts_as_progress(asker):
    [answered] = step([asker], [PHONE])
    assert "progress" in answered.cues
    assert "progress" not in step([asker], ["What type of food would you like?"])[0].cues
