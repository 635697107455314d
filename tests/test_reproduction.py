"""`luster reproduce luster` on a tiny model, and the systems that it makes."""

import json
import random
import shutil
import zipfile
from pkgutil import resolve_name

import pytest
import torch
from click.testing import CliRunner
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from luster.cli import main
from luster.corpus.scripted import scripted_dialogue
from luster.model import turn_format
from luster.model.checkpoints import WEIGHTS, find_checkpoint
from luster.model.steps import Steps
from luster.reproduction import luster_paper, pipeline
from luster.simulator import user
from luster.simulator.episodes import begin
from luster.systems.modular.policy import ActPolicy
from luster.systems.modular.situation import overheard
from luster.systems.registry import load_system
from luster.types import CONDUCTS, EMOTIONS, EXPLORING, Conversation, LusterError, finished_turns
from luster.world.goals import draw_goal

RUN_PYTHON = pipeline.run_python
HELLO = Conversation().with_user("A cheap hotel, please.")


def small_backbone(folder, venues):
    """The real vocabulary would be most of the work."""
    turns = (
        each.turn for seed in range(9) for each in scripted_dialogue(venues, random.Random(seed)).exchanges
    )
    texts = ["".join(ask.cue + text for ask, text in turn_format.taught(turn, Steps())) for turn in turns]
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, 1000, 1, False, ["<end>"])
    PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<end>").save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": 1000, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.for_model("phi3", **sizes, **tokens)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def reproduce(tmp_path_factory, venue_file, venues, tiny_corpus):
    """Runs the command. Its processes are run in this one, to save twenty-six imports of torch."""
    backbone = small_backbone(tmp_path_factory.mktemp("backbone"), venues)
    shutil.copy(venue_file, home := tmp_path_factory.mktemp("home"))
    launched = []

    def in_process(arguments, what):
        launched.append(what)
        program = resolve_name(f"{arguments[1]}:main") if arguments[0] == "-m" else main
        result = CliRunner().invoke(program, arguments[2:], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def run(*more):
        options = [
            "--data",
            str(tiny_corpus),
            "--backbone",
            backbone,
            "--dialogues",
            "2",
            "--rl-dialogues",
            "3",
        ]
        options += ["--sl-options", "--epochs 0.05 --batch-size 1 --validation-dialogues 0"]
        options += [
            "--rl-options",
            "--critic phrases --critic-epochs 1 --epochs 1 --samples 3 --expected-sentiment",
        ]
        launched.clear()
        return CliRunner().invoke(
            main, ["reproduce", "luster", *options, *more], catch_exceptions=False
        ), launched

    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"HOME": home, "PRECISION": "fp32", "DEVICE": "cpu"}.items():
            patch.setenv(f"LUSTER_{name}", str(value))
        # An untrained model never stops by itself.
        for limit, value in {"VALUE_TOKENS": 1, "RESPONSE_TOKENS": 2}.items():
            patch.setattr(turn_format, limit, value)
        patch.setattr(user, "MAX_TURNS", 2)
        patch.setattr(pipeline, "run_python", in_process)
        yield run


@pytest.fixture(scope="module")
def results(reproduce):
    result, launched = reproduce("--json")
    assert result.exit_code == 0, result.output
    assert len(launched) == 14 + 12
    return json.loads(result.stdout)


def test_every_system_is_trained_on_an_equal_budget_and_measured_in_paper_mode(results):
    measured = {name: row["measured"] for name, row in results["systems"].items()}
    assert measured.pop("fnctod") is None
    assert all(each["paper_mode"] and each["dialogues"] == 2 for each in measured.values())
    assert measured["chitchat"]["concept_error"] is None
    records = [find_checkpoint(f"paper-{name}").training for name in measured]
    assert {(each["method"], each["dialogues_seen"]) for each in records} == {("supervised", 1), ("ppo", 3)}
    assert all(each["settings"]["paper_mode"] for each in records)


def test_a_finished_run_is_only_printed_and_other_settings_are_refused(results, reproduce):
    result, launched = reproduce()
    assert not launched
    [row] = [line for line in result.stdout.splitlines() if line.startswith("emoloop") and "37.2%" in line]
    assert f"{results['systems']['emoloop']['measured']['sentiment']:.3f}" in row
    result, launched = reproduce("--rl-dialogues", "4")
    assert "paper-modular-base was made with other settings" in result.stderr
    assert not launched


def test_a_corpus_with_no_emotions_gives_the_systems_that_need_none(
    results, reproduce, tiny_corpus, tmp_path
):
    records = zipfile.Path(tiny_corpus, "data/dialogues.json").read_text()
    (tmp_path / "dialogues.json").write_text(records.replace('"emotion"', '"other"'))
    result, _ = reproduce("--data", str(tmp_path), "--dry-run")
    trained = [line.rpartition("paper-")[2] for line in result.stdout.splitlines()]
    assert trained == [
        "luster-base",
        "delex-base",
        "chitchat",
        "modular-base-sl",
        "modular-base",
        "simpleloop",
    ]
    assert "no emotion labels" in result.stderr and "left out: luster-base-emotion" in result.stderr
    findings = luster_paper.measure("paper-", 2, {"fnctod", *luster_paper.EMOTIONAL})["findings"]
    assert {row["verdict"] for row in findings if row["finding"] == "Emotion helps"} == {"not tested"}
    assert findings[0] == results["findings"][0]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("chitchat", set()),
        ("delex-base", {"domain", "state", "actions"}),
        ("delex-emotion", {"emotion", "domain", "state", "actions", "conduct"}),
        ("simpleloop", {"domain", "state", "actions"}),
        ("modular-emotion", {"emotion", "domain", "state", "actions", "conduct"}),
    ],
)
def test_each_system_shows_its_own_internals_and_a_bad_message_costs_one_reply(results, name, parts):
    system = load_system(f"paper-{name}")
    done = {
        each.position: each for each in system.respond([Conversation().with_user(" "), HELLO]) if each.done
    }
    turn = done[1].turn
    assert "empty" in str(done[0].error)
    assert {
        p for p in ("emotion", "domain", "state", "actions", "conduct") if getattr(turn, p) is not None
    } == parts
    assert turn.emotion in (*EMOTIONS, None) and turn.conduct in (*CONDUCTS, None)
    assert turn.checkpoint == find_checkpoint(f"paper-{name}").id


def test_a_modular_system_tracks_with_its_parent_and_rl_adds_only_a_policy(results):
    names = ("paper-luster-base-emotion", "paper-emoloop")
    [parent], [modular] = (finished_turns(load_system(name), [HELLO]) for name in names)
    assert (modular.emotion, modular.state, modular.database) == (
        parent.emotion,
        parent.state,
        parent.database,
    )
    assert not (find_checkpoint("paper-emoloop").folder / WEIGHTS).exists()
    assert load_system("paper-emoloop").generator is load_system("paper-modular-emotion").generator


def test_on_acts_the_policy_is_told_the_truth_and_scores_what_it_sampled(results, venues):
    episode = begin(draw_goal(venues, "training", 0, 0))
    policy = ActPolicy(find_checkpoint("paper-modular-emotion"), torch.device("cpu"))
    [group] = policy.sample([overheard(episode)], 8, EXPLORING, seed=0)
    wishes = {act.slot: act.value for act in episode.user.acts if act.intent == "inform" and act.slot}
    assert group.turns[0].state.get(episode.goal.tasks[0].domain, {}) == wishes
    assert len({(turn.actions, turn.conduct) for turn in group.turns}) > 1
    sampled = torch.cat([sample.log_probabilities for sample in group.samples])
    torch.testing.assert_close(policy.score(group).log_probabilities, sampled)


@pytest.mark.parametrize(
    ("published", "difference", "p", "said"),
    [
        (-0.03, -0.01, 0.01, "as published"),
        (0.03, -0.01, 0.01, "the reverse"),
        (0.03, 0.2, 0.06, "no clear difference"),
    ],
)
def test_a_finding_is_claimed_whichever_way_it_comes_out(published, difference, p, said):
    assert luster_paper.verdict(published, {"difference": difference, "p": p}) == said


def test_a_failed_process_ends_the_pipeline(fresh_home, tmp_path, monkeypatch):
    (tmp_path / "failing.py").write_text(
        "import sys; open(__file__ + '.log', 'a').write(sys.argv[-1]); sys.exit(3)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(pipeline, "run_python", RUN_PYTHON)
    with pytest.raises(LusterError, match="The training of first stopped"):
        pipeline.run_stages([pipeline.Stage(name, "failing", []) for name in ("first", "second")])
    assert (tmp_path / "failing.py.log").read_text() == "first"
