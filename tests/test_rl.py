import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from click.testing import CliRunner
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from feedback_db import SIMULATOR, Author
from luster.feedback import open_store
from luster.jobs.files import run_folder
from luster.model import turn_format
from luster.model.backbone import load_backbone, save_adapter
from luster.model.checkpoints import WEIGHTS, checkpoint_names, find_checkpoint, register
from luster.model.engine.network import processor_has_int8
from luster.systems.luster import Luster
from luster.systems.policy_causal import CausalPolicy
from luster.systems.registry import list_systems, load_system
from luster.types import CONDUCTS, EXPLORING, Conversation, Turn, finished_turns
from luster.world.ontology import DOMAINS
from trainers.ppo import PPO
from trainers.practice import Contexts, Rewarded
from trainers.rl import main
from trainers.rl_settings import Settings, preset_settings
from trainers.runs import start_accelerator

SMALL = ["--from", "start", "--contexts", "2", "--samples", "3", "--passes", "1"]
CONVERSATIONS = [
    Conversation().with_user("A cheap hotel, please"),
    Conversation().with_user("Hi").with_turn(Turn(response="Hello!")).with_user("When is the next train?"),
]


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    """An untrained model never stops by itself."""
    monkeypatch.setenv("LUSTER_PRECISION", "fp32")
    monkeypatch.setenv("LUSTER_DEVICE", "cpu")
    for limit, value in {"MAX_ACTS": 2, "VALUE_TOKENS": 1, "RESPONSE_TOKENS": 3}.items():
        monkeypatch.setattr(turn_format, limit, value)


@pytest.fixture
def start(request, tmp_path, fresh_home):
    """An untrained system with a small vocabulary, because the real one would be most of the work."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [repr(DOMAINS), *[f" {conduct}" for conduct in CONDUCTS] * 50], 500, 1, False, ["<end>", "<other>"]
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<end>")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    architecture, backbone = getattr(request, "param", "llama"), str(tmp_path / "backbone")
    if architecture == "wide":  # enough for the 8-bit kernels
        architecture, sizes = "llama", sizes | {"hidden_size": 128}
    config = AutoConfig.for_model(architecture, max_position_embeddings=1024, **sizes, **tokens)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(backbone)
    tokenizer.save_pretrained(backbone)
    model = get_peft_model(load_backbone(backbone)[0], LoraConfig(r=2, target_modules="all-linear"))
    made = {"backbone": backbone, "revision": None, "emotional": True, "training": {}}
    return register("start", lambda folder: save_adapter(model, folder), **made)


@pytest.fixture
def policy(start):
    with closing(CausalPolicy(start, torch.device("cpu"), 4, 1.0, context_tokens=100)) as policy:
        yield policy


def vote(count, liked="apologetic", contexts=4):
    """Votes for one conduct over each of the others."""
    store, others = open_store(), [conduct for conduct in CONDUCTS if conduct != liked]
    rater = store.sign_in("secret")
    for number in range(count):
        comparison = store.start_comparison(rater, "pick", "x", "y")
        [sent] = store.add_message(rater, comparison, f"I need {number % contexts} things")
        store.add_reply(rater, sent, "a", Turn(conduct=liked, response="One.").to_json())
        store.add_reply(rater, sent, "b", Turn(conduct=others[number % 4], response="Two.").to_json())
        store.prefer_reply(rater, sent, "a")
        store.rate_reply(rater, sent, "b", 5, by=Author(SIMULATOR))


def sampled_by(group):
    return torch.cat([sample.log_probabilities for sample in group.samples])


def run(*arguments):
    return CliRunner().invoke(main, [*SMALL, *arguments], catch_exceptions=False)


@pytest.mark.parametrize("start", ["llama", "phi3", "gpt2", "cohere"], indirect=True)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_scoring_gives_the_log_probabilities_that_were_sampled_also_after_an_update(policy):
    [before, _] = policy.sample(CONVERSATIONS, 2, EXPLORING, seed=0)
    for name, parameter in policy.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.3)
    with torch.no_grad():
        for group in policy.sample(CONVERSATIONS, 3, EXPLORING, seed=1):
            assert len({turn.draft for turn in group.turns}) == 3
            scored = policy.score(group).log_probabilities
            torch.testing.assert_close(scored, sampled_by(group), atol=1e-4, rtol=0)
        sampled = sampled_by(before)
        torch.testing.assert_close(
            policy.score(before, start=True).log_probabilities, sampled, atol=1e-4, rtol=0
        )
        assert (policy.score(before).log_probabilities - sampled).abs().max() > 1e-2


def test_only_actions_conduct_and_response_are_scored_and_long_contexts_are_passed_over(policy):
    [group] = policy.sample([Conversation().with_user("word " * 150), CONVERSATIONS[0]], 2, EXPLORING, 0)
    assert group.conversation == CONVERSATIONS[0]
    steps = [decision.step for sample in group.samples for decision in sample.trace.decisions]
    assert {"act", "conduct", "response"} <= set(steps) <= {"act", "value", "conduct", "response"}
    assert len(policy.score(group).entropies) == len(steps)


class Source:
    def __init__(self, reward):
        self.reward = reward

    def contexts(self, start, count):
        return CONVERSATIONS

    def score(self, conversations, candidates):
        return [[self.reward(turn) for turn in turns] for turns in candidates]


def steps(policy, source, count, **changes):
    settings = Settings(samples=6, learning_rate=0.003, action_temperature=0.1, **changes)
    accelerator, curve = start_accelerator(), []
    ppo, practice = PPO(policy, settings, accelerator), Contexts(source, settings, accelerator)
    for seed in range(count):
        lessons, figures = practice.lessons(policy, seed)
        curve.append({name: fmean(each) for name, each in (figures | ppo.learn(lessons, seed)).items()})
    return curve


def test_a_draft_that_needed_repair_is_penalised(policy, monkeypatch):
    def finish(venues, conversation, turn, sampling):
        return replace(turn, response=turn.draft, repairs=("wrong",) * (turn.conduct != "neutral"))

    monkeypatch.setattr("luster.systems.policy_causal.finish", finish)
    curve = steps(policy, Source(lambda turn: 3.0), 8, tracking_weight=0)
    assert curve[0]["repaired"] > 0.5
    assert curve[-1]["repaired"] < 0.2


def test_the_tracking_steps_are_held_still(start):
    drifts = []
    for weight in (0, 10):
        torch.manual_seed(0)
        with closing(CausalPolicy(start, torch.device("cpu"), 4, 1.0, 100)) as policy:
            source = Source(lambda turn: float(turn.conduct == "neutral"))
            drifts.append(steps(policy, source, 6, tracking_weight=weight)[-1]["tracking_kl"])
    assert drifts[1] < drifts[0] / 3


def test_twenty_votes_close_the_loop_and_the_new_system_follows_them(start):
    before = finished_turns(load_system("start"), CONVERSATIONS)
    unsaid = [conduct for conduct in CONDUCTS if all(turn.conduct != conduct for turn in before)]
    liked = max(unsaid, key=lambda conduct: before[0].probabilities["conduct"].get(conduct, 0))
    vote(20, liked, contexts=20)
    eager = ["--learning-rate", "0.003", "--tracking-weight", "0.01"]
    result = run("--json", "--samples", "6", "--layer-share", "1", *eager)
    report = json.loads(result.stdout)
    assert (report["name"], report["trial"]) == ("luster-trial-1", True)
    assert report["labels"]["sources"] == {"human": {"reply_preferences": 20}}
    assert report["labels"]["ids"] == [[label.id] * 2 for label in open_store().snapshot().preferences]
    assert report["reward_model"]["held_out"]["preferences"]["accuracy"] == 1
    assert {"reward", "kl", "clip_fraction", "entropy", "explained_variance"} <= set().union(*report["curve"])
    assert "Labels from human: reply preferences 20." in result.stderr
    assert find_checkpoint("luster-trial-1").stack() == [start, find_checkpoint("luster-trial-1")]
    assert "luster-trial-1" in [system.name for system in list_systems()]
    assert {turn.conduct for turn in finished_turns(load_system("luster-trial-1"), CONVERSATIONS)} == {liked}


def test_an_interrupted_run_resumes_on_its_own_labels_to_the_same_weights(start, monkeypatch):
    vote(20)
    assert run().exit_code == 0
    step, calls = PPO.learn, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(PPO, "learn", interrupted)
    stopped = run()
    assert stopped.exit_code == 130
    assert "Repeat the command to resume luster-trial-2" in stopped.stderr
    assert "luster-trial-2" not in checkpoint_names()
    vote(5, "neutral")
    assert "different clip" in run("--clip", "0.1").stderr
    assert "Resuming luster-trial-2 after step 1" in run().stderr
    whole, halves = (find_checkpoint(f"luster-trial-{number}") for number in (1, 2))
    assert (len(calls), halves.training["labels"]) == (3, whole.training["labels"])
    torch.testing.assert_close(load_file(halves.folder / WEIGHTS), load_file(whole.folder / WEIGHTS))


def test_the_time_limit_ends_a_run_and_sources_can_be_selected(start):
    vote(10)
    report = json.loads(
        run("--json", "--minutes", "1e-6", "--source", "human", "--source", "simulator").stdout
    )
    assert len(report["curve"]) == 1
    assert report["labels"]["sources"] == {
        "human": {"reply_preferences": 10},
        "simulator": {"reply_ratings": 10},
    }


@pytest.mark.parametrize(
    ("votes", "arguments", "cause"),
    [
        (0, [], "needs 20 more"),
        (13, [], "needs 7 more"),
        (20, ["--name", "START"], "none is ever overwritten"),
        (20, ["--from", "nobody"], "no system called 'nobody'"),
        (20, ["--source", "import"], "Sources with labels: human, simulator"),
        (20, ["--context-tokens", "2"], "every context is longer"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_checkpoint(start, fresh_home, votes, arguments, cause):
    vote(votes)
    result = run(*arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert [folder.name for folder in (fresh_home / "checkpoints").iterdir()] == ["start"]


SIMULATED = ["--reward", "combined", "--buffer", "1", "--interval", "1", "--critic-updates", "2"]
SIMULATED += ["--samples", "2", "--tracking-samples", "3", "--replay-share", "1", "--context-tokens", "150"]


def test_a_simulated_run_resumes_with_its_critics_and_replay_and_can_be_cut_short(start, monkeypatch):
    def interrupted(ppo, lessons, seed, done):
        if done:
            raise KeyboardInterrupt
        return learn(ppo, lessons, seed, done)

    arguments, learn = [*SIMULATED, "--dialogues", "3", "--anneal"], PPO.learn
    whole = json.loads(run(*arguments, "--minutes", "0", "--json").stdout)
    assert (whole["name"], whole["goal_set"], whole["dialogues_seen"]) == ("luster-combined-1", "training", 3)
    assert {"success", "sentiment", "kl", "critic_loss"} <= whole["curve"][0].keys()
    with monkeypatch.context() as patch:
        patch.setattr(PPO, "learn", interrupted)
        assert run(*arguments, "--minutes", "99").exit_code == 130
    shutil.copytree(run_folder("luster-combined-2"), run_folder("early"))
    early = json.loads(run(*arguments, "--minutes", "1e-6", "--name", "early", "--json").stdout)
    assert (len(early["curve"]), early["dialogues_seen"]) == (1, 1)
    assert "Resuming luster-combined-2 after step 1" in run(*arguments, "--minutes", "0").stderr
    first, second = (find_checkpoint(f"luster-combined-{number}") for number in (1, 2))
    assert [row | {"minutes": 0} for row in second.training["curve"]] == [
        row | {"minutes": 0} for row in whole["curve"]
    ]
    assert first.hash == second.hash != find_checkpoint("early").hash


@pytest.mark.parametrize(("anneal", "rate"), [(False, 0.004), (True, 0.001)])
def test_annealing_leaves_the_share_of_the_rate_that_is_left_of_the_run(policy, anneal, rate):
    ppo = PPO(policy, Settings(learning_rate=0.004, anneal=anneal), start_accelerator())
    [group] = policy.sample(CONVERSATIONS[:1], 2, EXPLORING, seed=0)
    ppo.learn([Rewarded(group, [1.0, -1.0])], 0, done=0.75)
    # Adam's first step moves a weight by the rate, and these start at 0.
    moved = max(each.abs().max().item() for name, each in ppo.trained.items() if "lora_B" in name)
    assert moved == pytest.approx(rate, rel=0.01)


def test_the_default_rate_suits_the_kind_of_policy_and_the_papers_is_its_own():
    cases = [("default", "luster"), ("default", "seq2seq"), ("default", "modular"), ("paper", "modular")]
    rates = [preset_settings(preset, "combined", kind).learning_rate for preset, kind in cases]
    assert rates == [4e-4, 2e-3, 2e-3, 1e-7]


def test_a_corpus_pretrains_only_the_critics_that_can_read_it(start, tiny_corpus):
    arguments = [*SIMULATED, "--data", str(tiny_corpus), "--dialogues", "1", "--json"]
    assert "--critic phrases" in run(*arguments).stderr
    report = json.loads(run(*arguments, "--preset", "paper", "--critic", "phrases", "--epochs", "1").stdout)
    assert report["corpus_turns"] > 12
    assert (report["settings"]["learning_rate"], report["settings"]["paper_mode"]) == (1e-7, True)


def test_readings_differ_and_only_their_domain_and_state_are_scored(policy):
    [group] = policy.reread(CONVERSATIONS[:1], 6, 1.5, paper_mode=False, seed=0)
    assert len({turn.domain for turn in group.turns}) > 1
    assert {each.step for sample in group.samples for each in sample.trace.decisions} == {"domain", "state"}
    torch.testing.assert_close(policy.score(group).log_probabilities, sampled_by(group), atol=1e-4, rtol=0)


@pytest.mark.skipif(not processor_has_int8(), reason="this processor has no 8-bit kernels")
@pytest.mark.parametrize("start", ["wide"], indirect=True)
def test_the_8_bit_weights_that_are_served_are_those_that_were_trained(start, monkeypatch):
    def weights(engine):
        return engine._scheduler._network._model.panels.copy()

    monkeypatch.delenv("LUSTER_PRECISION")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    with closing(CausalPolicy(start, torch.device("cpu"), 4, 0.5, 100)) as policy:
        before = weights(policy.engine)
        for name, parameter in policy.model.named_parameters():
            if "lora_" in name:  # as they are saved, and moving a weight by far less than a bf16 step
                parameter.data = (0.001 * torch.randn_like(parameter)).bfloat16().float()
        policy.sample([], 1, EXPLORING, 0)
        served = weights(Luster.load(policy.register("child", {})).engine)
        assert (served != before).any()
        assert (served == weights(policy.engine)).all()


# One launch runs every command, because starting the processes is most of the cost.
BOTH_TRAINERS = """
import json, os, sys
from torch.optim.optimizer import register_optimizer_step_post_hook
from luster.model import turn_format
from trainers import rl, sl

def note(optimizer, *_):
    weights[-1].append(sum(p.double().abs().sum().item() for p in optimizer.param_groups[0]["params"]))

register_optimizer_step_post_hook(note)
weights = [[]]
sl.main(json.loads(sys.argv[1]), standalone_mode=False)
turn_format.MAX_ACTS, turn_format.VALUE_TOKENS, turn_format.RESPONSE_TOKENS = 2, 1, 3
weights.append([])
rl.main(json.loads(sys.argv[2]), standalone_mode=False)
weights.append([])
rl.main(json.loads(sys.argv[3]), standalone_mode=False)
with open(f"weights-{os.environ['RANK']}.json", "w") as file:
    json.dump(weights, file)
"""


def test_two_processes_train_one_adapter_in_both_trainers(start, tiny_corpus, tmp_path):
    vote(20, contexts=5)  # the second step has a context for only one of the processes
    (script := tmp_path / "both.py").write_text(BOTH_TRAINERS)
    supervised = ["--data", str(tiny_corpus), "--name", "taught", "--from", "start", "--batch-size", "1"]
    supervised += ["--epochs", "0.2", "--validation-dialogues", "1"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Without MPI, --multi_gpu is accelerate's only way to start several processes. They stay on the CPU.
    launch = ["--multi_gpu", "--num_processes", "2", "--main_process_port", str(port), str(script)]
    arguments = [json.dumps(supervised), json.dumps([*SMALL, "--name", "rewarded"])]
    arguments.append(json.dumps([*SMALL, *SIMULATED, "--name", "simulated", "--dialogues", "3"]))
    result = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch, *arguments],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    first, second = (json.loads((tmp_path / f"weights-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert all(len(set(weights)) == len(weights) > 1 for weights in first)
    assert find_checkpoint("taught").training["dialogues_seen"] == 2 * len(first[0])
    rewarded = find_checkpoint("rewarded").training
    assert (rewarded["contexts_seen"], len(rewarded["curve"])) == (5, 2)
    assert find_checkpoint("simulated").training["dialogues_seen"] == 3
    assert result.stdout.count("is ready") == 3
