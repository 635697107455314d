import json
import zipfile
from dataclasses import replace

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.evaluation.corpus import measure, predict
from luster.types import Act, Dialogue, Exchange, LusterError, Turn, Update
from luster.world.venues import load_venues

HOTEL = {"type": "guest house", "area": "north|east"}
LABELS = [
    Turn("neutral", "hotel", {"hotel": HOTEL}, conduct="neutral", response="How many nights will you stay?"),
    Turn(
        "neutral",
        "train",
        {"hotel": HOTEL, "train": {"leave at": "9:15"}},
        conduct="neutral",
        response="Where are you going to?",
    ),
    Turn(
        "satisfied",
        "general",
        {"hotel": HOTEL, "train": {"leave at": "9:15"}},
        conduct="appreciative",
        response="Thank you, and have a good trip.",
    ),
]
DIALOGUE = Dialogue("d", "test", tuple(Exchange(f"Message {n}", turn) for n, turn in enumerate(LABELS)))
GUESTHOUSE = {"type": "guesthouse", "area": "east"}


class Recorded:
    """Gives prepared answers, last first."""

    name = checkpoint = "recorded"

    def __init__(self, *turns):
        self.turns = turns

    def respond(self, conversations, sampling, seed=0):
        self.seen = conversations
        for position, turn in reversed(list(enumerate(self.turns))):
            yield Update(position, Turn(response="Half a sent"))
            failed = isinstance(turn, LusterError)
            yield Update(position, Turn() if failed else turn, True, turn if failed else None)


def evaluate_corpus(system, dialogues):
    return measure(load_venues(), predict(system, dialogues))


def with_states(*states):
    return Recorded(*(replace(label, state=state) for label, state in zip(LABELS, states, strict=True)))


def test_the_system_sees_only_the_corpus_text():
    evaluate_corpus(system := Recorded(*LABELS), [DIALOGUE])
    assert [text for _, text in system.seen[1].messages] == ["Message 0", LABELS[0].response, "Message 1"]
    assert not any(seen.offered or seen.bookings for seen in system.seen)


def test_states_match_in_database_spelling_and_by_any_alternative():
    both = {"hotel": GUESTHOUSE, "train": {"leave at": "09:15"}}
    result = evaluate_corpus(with_states({"hotel": GUESTHOUSE}, both, both), [DIALOGUE])
    perfect = ("joint_goal_accuracy", "active_state_accuracy", "domain_accuracy", "emotion_macro_f1", "bleu")
    assert [result[name] for name in perfect] == pytest.approx([1] * 5)


def test_a_forgotten_domain_costs_joint_accuracy_but_not_the_active_domains():
    train = {"train": {"leave at": "09:15"}}
    result = evaluate_corpus(with_states({"hotel": GUESTHOUSE}, train, train), [DIALOGUE])
    assert (result["joint_goal_accuracy"], result["active_state_accuracy"]) == (1 / 3, 1)


@pytest.mark.parametrize(
    "slots", [GUESTHOUSE | {"stars": "4"}, GUESTHOUSE | {"stars": "dontcare"}, {"area": "east"}]
)
def test_a_spare_or_missing_slot_is_wrong_and_general_turns_are_left_out(slots):
    state = {"hotel": slots, "train": {"leave at": "09:15"}}
    result = evaluate_corpus(with_states({"hotel": slots}, state, state), [DIALOGUE])
    assert (result["joint_goal_accuracy"], result["active_state_accuracy"]) == (0, 1 / 2)


def test_macro_f1_weighs_classes_equally():
    result = evaluate_corpus(Recorded(*(replace(label, emotion="neutral") for label in LABELS)), [DIALOGUE])
    assert result["emotions"]["neutral"]["f1"] == pytest.approx(0.8)
    assert result["emotion_macro_f1"] == pytest.approx(0.4)


def test_parts_that_a_system_lacks_are_null():
    result = evaluate_corpus(Recorded(*[Turn(response="Hello.")] * 3), [DIALOGUE])
    measured = {name for name, value in result.items() if value is not None}
    assert measured == {"dialogues", "turns", "unanswered", "bleu"}


def test_labels_that_a_corpus_lacks_are_null_and_not_wrong():
    felt = tuple(Exchange("Hello", Turn(label.emotion, response=label.response)) for label in LABELS)
    result = evaluate_corpus(Recorded(*LABELS), [replace(DIALOGUE, exchanges=felt)])
    accuracies = [value for name, value in result.items() if name.endswith("accuracy")]
    assert (accuracies, result["emotion_macro_f1"]) == ([None] * 3, 1)


def test_concept_error_is_given_for_the_response_and_for_the_draft():
    acts = (Act("inform", "hotel", "phone", "01223353888"), Act("inform", "hotel", "area", "north"))
    right = Turn(
        actions=acts, draft="In the north, on 01223353888.", response="In the north, on 01223353888."
    )
    mended = replace(right, draft="In the north, on 01223000000.", repairs=("A wrong number.",))
    result = evaluate_corpus(Recorded(right, right, mended), [DIALOGUE])
    assert (result["concept_error"], result["concept_error_unchecked"], result["repaired"]) == (
        0,
        2 / 6,
        1 / 3,
    )


def test_an_unanswered_turn_counts_as_wrong_and_no_answer_at_all_is_an_error():
    error = LusterError("Too long.")
    first = replace(LABELS[0], state={"hotel": GUESTHOUSE})
    result = evaluate_corpus(Recorded(first, error, error), [DIALOGUE])
    assert (result["unanswered"], result["joint_goal_accuracy"]) == (2, 1 / 3)
    with pytest.raises(LusterError, match="Too long"):
        evaluate_corpus(Recorded(error, error, error), [DIALOGUE])


def test_the_command_runs_a_model_and_writes_each_turn(tiny_checkpoint, tmp_path):
    acts = {"binary": [{"intent": "request", "domain": "hotel", "slot": "stars"}]}
    user = {"utterance": "A cheap hotel.", "dialogue_acts": {}, "state": {"hotel": {"price range": "cheap"}}}
    turns = [user, {"utterance": "How many stars?", "dialogue_acts": acts, "utt_idx": 1}]
    records = [{"dialogue_id": name, "data_split": "validation", "turns": turns} for name in "ab"]
    with zipfile.ZipFile(data := tmp_path / "data.zip", "w") as archive:
        archive.writestr("data/dialogues.json", json.dumps(records))
    arguments = ["eval", "corpus", "tiny", "--data", data, "--split", "validation", "--limit", "1"]

    run = CliRunner().invoke(main, [*arguments, "--turns", tmp_path / "turns.jsonl", "--json"])
    result = json.loads(run.stdout)
    assert (result["turns"], result["checkpoint"]) == (1, tiny_checkpoint.id)
    assert result["emotion_macro_f1"] is None  # this corpus has no such labels
    [line] = map(json.loads, (tmp_path / "turns.jsonl").read_text().splitlines())
    assert (line["user"], line["label"]["response"]) == ("A cheap hotel.", "How many stars?")
    assert result["joint_goal_accuracy"] == (not line["state_mistakes"])
    shown = CliRunner().invoke(main, arguments)
    assert "joint goal accuracy" in shown.stdout and "no emotion labels" in shown.stderr

    failed = CliRunner().invoke(main, [*arguments, "--split", "test", "--turns", tmp_path / "turns.jsonl"])
    assert failed.exit_code == 1
    assert json.loads((tmp_path / "turns.jsonl").read_text()) == line
