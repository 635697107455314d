"""Published replies: imported, put in one form with ours, scored, and rated blind."""

import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.corpus.reading import read_corpus
from luster.evaluation.overlap import overlap
from luster.recorded import files
from luster.recorded.neutral import neutral
from luster.study import design
from luster.systems import registry
from tests.study_lab import Fake, Lab


def luster(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def record(fresh_home, tmp_path, tiny_corpus):
    """Imports a file that answers the first test dialogues."""

    def run(name, reply, dialogues=3):
        chosen = read_corpus(tiny_corpus, "test")[0][:dialogues]
        content = {f"{d.id}.JSON": [{"response": reply(x), "state": {}} for x in d.exchanges] for d in chosen}
        (file := tmp_path / f"{name}.json").write_text(json.dumps(content), "utf-8-sig")
        return luster("recorded", "import", file)

    return run


@pytest.fixture
def ours(monkeypatch):
    system = Fake("hush-ours", "The Acorn Guest House isn't far")

    class Source:
        def names(self):
            return [system.name]

        def recipe(self, name):
            return system

    system.checkpoint = system.identity()
    monkeypatch.setattr(registry, "SOURCES", (Source(),))
    return system


@pytest.mark.parametrize(
    ("form", "writings"),
    [
        (
            "[name] is a [price] [type] in the [area].",
            [
                "[hotel_name] is a [hotel_pricerange] guesthouse in the [value_area] .",
                "the [value_name] is an [value_price] [value_type] in the [value_area] .",
                "The Gonville Hotel is an expensive hotel in the centre.",
            ],
        ),
        (
            "[id] leaves [place] at [time] on [day], and it is [price].",
            [
                "[train_id] leaves [value_place] at [value_time] on [value_day] , and it 's [train_price] .",
                "tr7777 leaves [departure] at 17 : 15 on [day] , and it is [value_price] . [value_cho",
                "TR1389 leaves Ely at 21:29 on Friday, and it\u2019s 4.40 pounds.",
            ],
        ),
        (
            "I do not. I see [number] [price] priced restaurants. Like one?",
            [
                "i do n't . i see [value_choice] [value_price] -ly priced restaurant -s . like 1 ?",
                "i don't . i see [value_count] [value_price] priced restaurant-s . like 1?",
                "I don't. I see several moderately priced restaurants. Like one?",
            ],
        ),
        (
            "A [type] is booked for [number] people: call [phone]. The reference is [reference].",
            [
                "a [taxi_type] is booked for [count] people : call [taxi_phone] . the reference is [ref] .",
                "A red Toyota is booked for two people: call 07123456789. The reference is SDFY690W.",
            ],
        ),
    ],
)
def test_notation_does_not_tell_systems_apart(venues, form, writings):
    assert [neutral(venues, text) for text in (*writings, form)] == [form] * (len(writings) + 1)


def test_bleu_and_rouge_have_their_textbook_values():
    scores = overlap(["a b c d x", "E f g h"], ["a b c d y", "e f g h"])
    rouges = {"rouge1": (4 / 5 + 1) / 2, "rouge2": (3 / 4 + 1) / 2, "rougeL": (4 / 5 + 1) / 2}
    bleu = (8 / 9 * 6 / 7 * 4 / 5 * 2 / 3) ** 0.25
    assert scores == pytest.approx({"bleu": bleu, "rouge": sum(rouges.values()) / 3, **rouges})


def test_recordings_and_systems_are_scored_on_the_dialogues_that_all_have(record, ours, venues, tiny_corpus):
    record("copy", lambda exchange: neutral(venues, exchange.turn.response).lower().replace("[", "[value_"))
    record("brackets", lambda exchange: "[value_department] " * 4, dialogues=2)
    result = luster("eval", "replies", "copy", "brackets", ours.name, "--data", tiny_corpus, "--json")
    scores = json.loads(result.stdout)[str(tiny_corpus)]
    assert {row["dialogues"] for row in scores.values()} == {2}
    assert scores["copy"]["delexicalised"]["bleu"] == pytest.approx(1)
    assert scores["brackets"]["delexicalised"]["bleu"] == 0
    assert [bool(row["as_written"]) for row in scores.values()] == [False, False, True]
    assert "copy 100.0 100.0" in " ".join(
        luster("eval", "replies", "copy", "--data", tiny_corpus).stdout.split()
    )


def test_importing_again_changes_nothing_and_other_replies_need_force(record):
    first = record("mine", lambda exchange: "hello")
    assert record("mine", lambda exchange: "hello").stdout == first.stdout
    assert "--force" in record("mine", lambda exchange: "bye").stderr
    assert "system called luster-base" in record("luster-base", lambda exchange: "bye").stderr
    assert [(x["name"], x["dialogues"]) for x in json.loads(luster("recorded", "list", "--json").stdout)] == [
        ("mine", 3)
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": [{"state": {}}]}', "a.0.response: Field required"),
        (b'{"a": ["hello"]}', "not in the MultiWOZ evaluation format"),
        (b'{"a": [], "A.json": []}', "'a' is in it twice"),
        (b'{\n"a": [,]}', "line 2"),
        (b'{"a": [{"response": "caf\xe9"}]}', "not UTF-8"),
        (b"{}", "holds no reply"),
        (b" " * (10**6 + 1), "over the limit of 1 MB"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(content, cause, fresh_home, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_MEGABYTES", 1)
    (file := tmp_path / "bad.json").write_bytes(content)
    assert cause in luster("recorded", "import", file).stderr
    assert not files.recording_names()


def test_replies_that_do_not_line_up_are_refused(fresh_home, tmp_path, tiny_corpus):
    for key, cause in {
        "15": "has 1 replies in 15",
        "other": "No dialogue of the corpus's test split",
    }.items():
        (file := tmp_path / f"{key}.json").write_text(json.dumps({key: [{"response": "hi"}]}))
        luster("recorded", "import", file)
        assert cause in luster("eval", "replies", key, "--data", tiny_corpus).stderr


def test_raters_see_both_sides_delexicalised_and_their_labels_rank_but_never_train(record, ours, tiny_corpus):
    record("hush-theirs", lambda exchange: "[hotel_name] is not far : [value_area] .")
    command = ["recorded", "study", "hush-theirs", ours.name, "--data", tiny_corpus, "--turns", 2]
    assert luster(*command, "--raters-per-item", 2).exit_code == 0
    assert "exists" in luster(*command).stderr
    assert len(ours.heard) == 2
    lab = Lab([])
    lab.study, lefts = design.open_study(lab.store, "recorded"), Counter()
    for rater in (lab.rater(), lab.rater()):
        while rater.state["stage"] == "rate":
            [shown] = (each["replies"] for each in rater.state["rounds"])
            assert all(reply.startswith("[name] is not far: ") for reply in shown.values())
            assert {"fluency-a", "rating-b", "preference"} <= {x["name"] for x in rater.state["questions"]}
            lefts[theirs := "a" if shown["a"] == "[name] is not far: [area]." else "b"] += 1
            rater.finish(preference=theirs)
        assert not re.search("hush|hotel_name", " ".join(rater.traffic[:-1]))  # the last page reveals
    assert lefts == {"a": 2, "b": 2}
    ranked = json.loads(luster("leaderboard", "--json").stdout)
    assert {row["system"]: row["votes"] for row in ranked} == {"hush-theirs": 4, "hush-ours": 4}
    assert lab.sql("SELECT DISTINCT system_a, value FROM counted_labels WHERE kind = 'preference'") == [
        ("hush-theirs", "a")
    ]
    assert not lab.store.snapshot().count_by_source()
