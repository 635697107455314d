import csv
import io
import json
import math
from unittest.mock import ANY

import pytest
from click.testing import CliRunner

from feedback_db import SIMULATOR, Author
from feedback_db.formats import lines, uss
from luster.cli import main
from luster.feedback import open_store
from luster.types import Turn
from luster.world.goals import Goal, Task

pytestmark = pytest.mark.usefixtures("fresh_home")

USS = """
USER\tA café, somewhere "cheap"\tInform\t3,3,4
SYSTEM\tTry Uno.\tOffer\t
SYSTEM\tIt is new.\tInform\t
USER\tThat is useless\t\t1,2
SYSTEM\tSorry.\t\t
USER\tBye\tBye\t3,4
USER\tOVERALL\t\t2,2
"""


def as_csv(delimiter):
    rows = [line.split("\t") for line in USS.splitlines()]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([*rows, [""] * 4])
    return text.getvalue()


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


PROMPT = [{"role": "system", "content": "Be kind."}, user("hi"), assistant("Hello."), user("A café?")]
PAIR = {"prompt": PROMPT, "chosen": [assistant("Try Uno.")], "rejected": [assistant("No.")]}
IMPLICIT = {"chosen": PROMPT + PAIR["chosen"], "rejected": PROMPT + PAIR["rejected"]}
GOAL = Goal("g", "training", 3, (Task("restaurant", {"area": "north"}, ("phone",)),)).to_json()
ORIGIN = {"source": "import:sample", "conversation": ANY}


def feedback(*arguments):
    return CliRunner().invoke(main, ["feedback", *map(str, arguments)], catch_exceptions=False)


def exported(*arguments):
    return [json.loads(line) for line in feedback("export", *arguments).stdout.splitlines()]


@pytest.fixture
def load(tmp_path):
    """Imports text, bytes or JSON rows, and gives the report, or the error."""

    def run(content, *options):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (path := tmp_path / "sample.txt").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        result = feedback("import", path, "--json", *options)
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return run


@pytest.fixture
def rated(fresh_home):
    """A person's chat in each mode, with every kind of label."""
    store = open_store()
    ann = store.sign_in("ann's secret")

    def answer(message, side, text):
        store.add_reply(ann, message, side, Turn(draft=text, response=text, checkpoint="x@1").to_json())

    pick = store.start_comparison(ann, "pick", "x", "y", goal=GOAL, seed=3, settings={"sample": True})
    for turn, choice in enumerate(["b", "tie", "both_bad", "a"]):
        [message] = store.add_message(ann, pick, f"ask {turn}", note={"emotion": "neutral"})
        answer(message, "a", f"a{turn}")
        answer(message, "b", f"b{turn}")
        store.prefer_reply(ann, message, choice)
    store.rate_reply(ann, message, "a", 2)
    store.rate_reply(ann, message, "b", 5, by=Author(SIMULATOR))
    store.prefer_overall(ann, pick, "a")
    store.comment(ann, pick, "=1+1 ☕")
    chats = store.start_comparison(ann, "two_chats", "x", "y")
    for text in ("first", "second"):
        for side, message in zip("ab", store.add_message(ann, chats, text, ("a", "b")), strict=True):
            answer(message, side, f"{side} {text}")
    store.rate_dialogue(ann, chats, "b", 4)
    store.prefer_overall(ann, chats, "b")
    store.add_message(ann, chats, "unanswered", ["a"])
    return store, ann, chats


@pytest.mark.parametrize(
    "saved",
    [
        USS,
        "\ufeff" + USS.replace("\n", "\r\n"),
        USS.replace("\t\t\n", "\n").strip(),
        USS.replace("\n", "\n \t\n").replace("USER", "User"),
        USS.replace('A café, somewhere "cheap"', '"A café, somewhere ""cheap"""').replace("1,2", '"1, 2"'),
        "User study;;;\n\nRole;Text;Act;Ratings\n" + as_csv(";").replace("OVERALL", "Overall"),
        as_csv(","),
    ],
    ids=["clean", "windows", "trimmed", "spaced", "spreadsheet", "semicolons", "commas"],
)
def test_a_uss_rating_judges_the_reply_before_it_without_seeing_the_reaction(load, saved):
    report = load(saved, "--name", "uss")
    assert report["labels"] == {"import:uss": 6} and report["skipped"][uss.UNANCHORED] == 3
    found = [
        ([said.content for said in r.answers[-1].context.utterances], r.answers[-1].reply.response, r.score)
        for r in open_store().snapshot(["import:uss"]).ratings
    ]
    first = (['A café, somewhere "cheap"'], "Try Uno. It is new.")
    second = ([*first[0], first[1], "That is useless"], "Sorry.")
    assert found == [(*first, 1), (*first, 2), (*second, 3), (*second, 4), (*second, 2), (*second, 2)]
    assert feedback("summary").stdout.splitlines()[-1].split() == ["import:uss", "4", "2", "0", "0", "0"]


@pytest.mark.parametrize(
    "row", [PAIR, IMPLICIT, IMPLICIT | {"prompt": "A café?", "score": 8}, IMPLICIT | {"prompt": PROMPT}]
)
def test_explicit_and_implicit_prompts_give_the_same_pair(load, row):
    assert load([row])["labels"] == {"import:sample": 1}
    assert exported() == [PAIR | ORIGIN]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "A café?", "chosen": " Try Uno.", "rejected": " No."},
        PAIR | {"prompt": "A café?"},
        {
            "Prompt": [{"Role": "User", "Content": "A café?"}],
            "CHOSEN": "Try Uno.",
            "rejected": PAIR["rejected"],
        },
    ],
)
def test_a_pair_may_be_plain_text_or_in_capitals(load, row):
    load([row])
    assert exported() == [PAIR | {"prompt": [user("A café?")]} | ORIGIN]


def test_a_pair_of_longer_dialogues_comes_back_as_it_went_in(load):
    row = PAIR | {"chosen": [assistant("Where?"), user("North"), assistant("Try Uno.")]}
    load([row])
    assert exported() == [row | ORIGIN]


def test_importing_again_adds_only_what_is_new(load):
    other, same = PAIR | {"rejected": [assistant("Go away.")]}, PAIR | {"rejected": PAIR["chosen"]}
    assert load([PAIR, PAIR, same])["added"] == 2
    report = load([other, IMPLICIT, PAIR], "--name", "renamed")
    assert (report["added"], report["already_there"], report["labels"]) == (1, 2, {"import:renamed": 1})
    assert (load(USS)["added"], load(USS)["added"]) == (1, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (json.dumps([PAIR]), "line 1: expected a JSON object on each line"),
        (json.dumps(PAIR) + '\n\n{"chosen": [', "line 3: it is not one whole JSON object"),
        ([PAIR, {"prompt": PROMPT, "chosen": PAIR["chosen"]}], "line 2: rejected: Field required"),
        ([PAIR, PAIR | {"chosen": 3}], "line 2: chosen: Input should be a valid array, not 3"),
        ([PAIR, PAIR | {"prompt": [{"role": "bot", "content": ""}]}], "line 2: prompt.0.role"),
        (
            [PAIR, PAIR | {"prompt": None}],
            "line 2: chosen and rejected must answer the same user message",
        ),
        ([PAIR, PAIR | {"prompt": [user(" ")]}], "line 2: A user message is empty"),
        ([PAIR, PAIR | {"chosen": [assistant("a"), user("b")]}], "line 2: chosen must go on"),
        (USS.encode("cp1252"), "line 2: it is not UTF-8"),
        (USS + USS.replace("1,2", "1,7"), "line 13: ratings are numbers from 1 to 5"),
        (USS + "\nUSER\tcut\t\t3", "line 10: the dialogue that starts on line 10 ends with no OVERALL"),
        (USS.replace("USER\tOVERALL\t\t2,2\n", "") + USS, "line 8: it is blank"),
        (USS.replace("USER\tA", "USR\tA"), "line 2: the role is USER or SYSTEM, not 'USR'"),
        (USS.replace("is useless", "is\tuseless"), "line 5: it has 5 cells"),
        (as_csv(",").replace('"3,3,4"', "3,3,4"), "line 2: it has 6 cells"),
        (USS.replace("\t\t1,2", "\t1,2"), "line 5: expected role, text, act and ratings"),
    ],
)
def test_a_bad_file_names_the_line_and_imports_nothing(load, content, cause):
    assert cause in load(content)
    assert exported("--format", "full") == []


def test_input_past_the_limits_is_refused(load, tmp_path):
    with (huge := tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(lines.MAX_FILE_MEGABYTES * 10**6 + 1)
    assert "over the limit of 1,000 MB" in feedback("import", huge).stderr
    assert "line 1: it is over the limit" in load("{" * (lines.MAX_LINE_CHARACTERS + 1))
    assert "at most 1,000" in load("USER\ta\t\t\nSYSTEM\tb\n" * 1001 + "USER\tOVERALL\t\t3")


def test_a_full_export_loses_nothing_and_holds_no_token(rated, load, tmp_path, monkeypatch):
    store, ann, _ = rated
    originals = store.recent_comparisons(ann, 2)
    load(USS)
    load([PAIR])
    rows = exported("--format", "full")
    assert "secret" not in json.dumps(rows) and "token" not in json.dumps(rows)
    assert load(rows)["already_there"] == 4

    monkeypatch.setenv("LUSTER_HOME", str(tmp_path / "elsewhere"))
    assert load(rows)["labels"] == {"human": 9, "simulator": 1, "import:sample": 7}
    assert exported("--format", "full") == rows
    assert open_store().recent_comparisons(ann, 2) == originals
    assert load(USS)["added"] == 0


def test_the_newer_copy_of_a_conversation_wins(rated, load, tmp_path, monkeypatch):
    store, ann, chats = rated
    older = exported("--format", "full")
    store.rate_dialogue(ann, chats, "b", 1)
    newer = exported("--format", "full")

    monkeypatch.setenv("LUSTER_HOME", str(tmp_path / "elsewhere"))
    load(older)
    votes = [preference.id for preference in open_store().snapshot().preferences]
    report = load(newer)
    assert (report["updated"], report["labels"], load(older)["updated"]) == (1, {"human": 1}, 0)
    assert exported("--format", "full") == newer
    assert [preference.id for preference in open_store().snapshot().preferences] == votes


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda row: row.update(luster_feedback=2), "luster_feedback: Input should be 1, not 2"),
        (lambda row: row["goal"].pop("tasks"), "tasks: Field required"),
        (lambda row: row.update(changed_at="yesterday"), "changed_at"),
        (lambda row: row["labels"][0].update(message=99), "not there"),
        (lambda row: row["labels"][0].update(rater=None), "needs a rater"),
        (lambda row: row["labels"].append(row["labels"][0]), "twice"),
        (lambda row: row["messages"][0]["replies"].pop("b"), "reply that it does not have"),
        (lambda row: row["messages"][0]["replies"]["a"]["turn"].update(mood="x"), "unknown field"),
        (lambda row: row["messages"][0]["replies"]["a"]["turn"].update(state=3), "state"),
    ],
)
def test_a_damaged_full_export_is_refused(rated, load, damage, cause):
    row = exported("--format", "full")[0] | {"key": "new"}
    damage(row)
    error = load([row])
    assert "line 1: " in error and cause in error


def test_preference_rows_are_the_votes_with_a_winner(rated):
    rows = exported()
    assert [(row["chosen"][-1]["content"], row["rejected"][-1]["content"]) for row in rows] == [
        ("b0", "a0"),
        ("a3", "b3"),
        ("b second", "a second"),
    ]
    assert [m["content"] for m in rows[1]["prompt"]] == ["ask 0", "b0", "ask 1", "a1", "ask 2", "a2", "ask 3"]
    assert rows[2]["prompt"] == [user("first")]


@pytest.mark.parametrize("form", ["preference", "votes", "kto", "sft", "csv", "turns"])
def test_an_export_that_comes_back_is_never_counted_twice(rated, load, form):
    before, written = feedback("summary").stdout, feedback("export", "--format", form)
    told = load(written.stdout)
    if form in ("preference", "votes"):
        assert "not votes: 3." in written.stderr and "--format full keeps everything" in written.stderr
        assert list(told["skipped"].values()) == [3 if form == "preference" else 6]
    else:
        assert "Export with --format full" in told
    assert feedback("summary").stdout == before


def test_the_most_direct_label_decides_whether_a_reply_is_good(rated):
    def verdicts(*options):
        return {row["completion"][0]["content"]: row.get("label") for row in exported("--format", *options)}

    good = ["b0", "b first", "b second"]
    assert verdicts("kto") == dict.fromkeys(good, True) | dict.fromkeys(["a0", "a2", "b2", "a3", "b3"], False)
    assert verdicts("sft") == dict.fromkeys(good)
    assert verdicts("kto", "--source", "simulator") == {"b3": True}


def test_export_explains_an_empty_result_and_keeps_an_existing_file(load, tmp_path):
    load(USS)
    path = tmp_path / "out.jsonl"
    assert "nothing to export in the preference format" in feedback("export", "-o", path).stderr
    assert "Sources with labels: import:sample" in feedback("export", "--source", "people").stderr
    assert "one of csv, turns, votes" in feedback("export", "-o", tmp_path / "out.csv").stderr
    assert "the database itself" in feedback("export", "-o", open_store().connections.path, "--force").stderr
    assert not path.exists()
    path.write_text("mine")
    assert feedback("export", "--format", "kto", "-o", path).exit_code == 1 and path.read_text() == "mine"
    assert (
        json.loads(feedback("export", "--format", "kto", "-o", path, "--force", "--json").stdout)["rows"] == 2
    )


@pytest.mark.parametrize(
    ("form", "name"), [("preference", "DPO"), ("preference", "Reward"), ("kto", "KTO"), ("sft", "SFT")]
)
def test_trl_trains_on_the_export(rated, load, tiny_backbone, tmp_path, monkeypatch, form, name):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    import trl
    from datasets import Dataset

    load([PAIR])
    feedback("export", "--format", form, "-o", path := tmp_path / "rows.jsonl")
    rows = Dataset.from_json(str(path), cache_dir=str(tmp_path / "cache"))
    settings = getattr(trl, f"{name}Config")(
        output_dir=str(tmp_path / "run"),
        use_cpu=True,
        bf16=False,
        max_steps=1,
        per_device_train_batch_size=2,
        save_strategy="no",
        report_to=[],
    )
    trainer = getattr(trl, f"{name}Trainer")(str(tiny_backbone()), args=settings, train_dataset=rows)
    assert len(trainer.train_dataset) == len(path.read_text().splitlines())
    assert 0 < trainer.train().training_loss < math.inf


def test_the_real_uss_file_without_the_corpus_held_out_dialogues(test_data):
    corpus = test_data / "emowoz" / "data.zip"
    result = feedback("import", test_data / "uss" / "MWOZ.txt", "--exclude-held-out", corpus, "--json")
    report = json.loads(result.stdout)
    assert (report["added"], report["labels"]) == (965 - 151, {"import:MWOZ": 32_663})


def test_imports_that_name_no_system_are_summed_up_but_not_ranked(load):
    load(USS * 3)
    load([PAIR])
    shown = CliRunner().invoke(main, ["leaderboard"], catch_exceptions=False).stdout
    assert "Not ranked: 1 vote between systems with no names." in shown
    assert "(unnamed) 2.50 (" in " ".join(shown.split()) and "ordinal" in shown
