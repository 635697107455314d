"""Algorithm 1 with the real simulator and referee, on a policy with one weight for each kind of answer."""

from dataclasses import replace
from statistics import fmean

import pytest
import torch
from tokenizers import BertWordPieceTokenizer
from transformers import AlbertConfig, AlbertModel, PreTrainedTokenizerFast

from luster.corpus.reading import read_corpus
from luster.evaluation.misreadings import misreadings
from luster.evaluation.refereeing import referee
from luster.evaluation.simulation import answer_by_rules
from luster.simulator.episodes import advance, begin
from luster.simulator.errand import Errand
from luster.systems.policy import Group, Sample, Scores
from luster.systems.rules import follow_rules
from luster.types import Act, DatabaseResult, LusterError, Turn
from luster.world.goals import draw_goals
from luster.world.venues import load_venues
from trainers.critics.corpus import corpus_transitions
from trainers.critics.learning import Critics
from trainers.critics.progress import OBSTACLES, progress_text
from trainers.ppo import PPO
from trainers.rl_settings import PAPER, Settings
from trainers.rollouts import Stage
from trainers.runs import start_accelerator
from trainers.simulated import Simulated

QUICK = {"user_hears": "acts", "interval": 2, "buffer": 2, "samples": 3, "learning_rate": 0.2}


class Moody:
    """Answers by the rules, or says goodbye."""

    width = 1

    def __init__(self):
        self.model = torch.nn.ParameterList([torch.zeros(2)])

    def sample(self, conversations, count, sampling, seed):
        generator, logs = torch.Generator().manual_seed(seed), self.model[0].detach().log_softmax(0)
        return [
            Group(each, tuple(self.answer(each, pick, logs) for pick in picks), None)
            for each in conversations
            for picks in [logs.exp().multinomial(count, True, generator=generator).tolist()]
        ]

    def answer(self, conversation, pick, logs):
        turn = follow_rules(load_venues(), conversation, conversation.user_acts)
        if pick:
            bye = (Act("bye", "general"),)
            turn = Turn(None, turn.domain, turn.state, turn.database, bye, draft="Bye.", response="Bye.")
        return Sample(turn, logs[[pick]], torch.tensor([True]), pick)

    def score(self, group, start=False):
        logs = (self.model[0] * (not start)).log_softmax(0)[[sample.trace for sample in group.samples]]
        return Scores(logs, torch.zeros(len(logs)), torch.ones(len(logs), 1), torch.zeros(0))


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("LUSTER_DEVICE", "cpu")


@pytest.mark.parametrize(
    ("reward", "settings"),
    [
        ("sentiment", replace(PAPER, **QUICK)),
        ("success", Settings(**QUICK, critic_updates=5, explored_share=0.8, lesson_share=1)),
    ],
)
def test_each_reward_teaches_a_policy_not_to_hang_up(reward, settings):
    policy, accelerator = Moody(), start_accelerator()
    practice = Simulated(reward, replace(settings, dialogues=5), accelerator)
    ppo = PPO(policy, settings, accelerator)
    while work := practice.lessons(policy, practice.seen):
        assert all(len(set(lesson.rewards)) > 1 for lesson in work[0])
        ppo.learn(work[0], 0)
    assert policy.model[0].softmax(0)[0] > 0.75
    assert (practice.seen, len(practice.memory.buffer.items), practice.memory.buffer.offered) == (5, 2, 5)


def test_the_papers_transitions_follow_the_dialogue_that_was_played(venues):
    stage = Stage(Moody(), "combined", replace(PAPER, **QUICK), seed=0)
    for rollout in stage.play([begin(goal) for goal in draw_goals(venues, "training", 2)]):
        episode, transitions = rollout.episode, rollout.transitions
        rewards, later = zip(*(each.outcomes[0] for each in transitions), strict=True)
        passed = referee(episode.goal, episode.conversation).passed
        assert rewards == (-1,) * (len(episode.turns) - 1) + (80 if passed else -40,)
        assert later == (*(each.state for each in transitions[1:]), None)
        hung_up = [each.actions[0] == "general bye" for each in transitions]
        assert hung_up == [turn.response == "Bye." for turn in episode.turns]


def test_goals_are_new_training_goals_but_for_those_that_were_misread_and_failed():
    class Deaf(Moody):
        def answer(self, conversation, pick, logs):
            sample = super().answer(conversation, 1, logs)
            return replace(sample, turn=replace(sample.turn, domain="general"))

    practice = Simulated("success", Settings(**QUICK, critic_updates=1, retries=1), start_accelerator())
    _, figures = practice.lessons(Deaf(), 0)
    assert (figures["success"], fmean(figures["misread"])) == ([False, False], 1)
    openings = [(each.goal.id, each.user.seed) for each in practice._openings(2)]
    assert openings == [("training-0-0", 1), ("training-0-3", 0)]


@pytest.mark.parametrize(
    ("domain", "slots", "entity", "expected"),
    [
        ("hotel", {"area": "north", "stars": "4"}, {}, []),
        ("hotel", {"area": "north", "stars": "4", "name": "acorn", "parking": "dontcare"}, {}, []),
        ("restaurant", {"area": "north"}, {}, ["wrong domain"]),
        ("hotel", {"stars": "2", "type": "hotel"}, {}, ["lost value", "wrong value", "invented value"]),
        ("hotel", {"area": "north", "stars": "4"}, {"stars": "3"}, ["unsuitable venue"]),
    ],
)
def test_a_misreading_is_judged_by_what_the_user_last_said(domain, slots, entity, expected):
    said = [("area", "north"), ("stars", "2"), ("stars", "4"), ("price range", "dontcare")]
    errand = Errand("hotel", {}, {}, {}, (), tuple(Act("inform", "hotel", *each) for each in said))
    found = DatabaseResult(1, {"name": "acorn", "area": "north", "stars": "4"} | entity)
    assert misreadings(errand, Turn(None, domain, {domain: slots}, found)) == expected


def test_a_good_dialogue_has_only_work_left_and_a_false_fact_spoils_it(venues):
    def obstacles(episode):
        return {*progress_text(episode, referee(episode.goal, episode.conversation)).split(" ; ")}

    for goal in draw_goals(venues, "training", 3):
        episode = begin(goal)
        [lied_to] = advance([episode], [Turn(response="Nandos is booked. Your reference is ABCD1234.")])
        assert "spoilt" in obstacles(lied_to) <= OBSTACLES.keys()
        while not episode.done:
            assert obstacles(episode) <= {"task waiting", "to find", "to book", "to tell"}
            [episode] = advance([episode], answer_by_rules([episode]))


def test_an_encoder_is_pretrained_on_a_corpus_whose_dialogues_succeed(tiny_corpus, tiny_backbone, tmp_path):
    dialogues = read_corpus(tiny_corpus, "train")[0][:2]
    transitions = list(corpus_transitions(dialogues))
    expected = [reward for each in dialogues for reward in [*[-1] * (len(each.exchanges) - 1), 80]]
    assert [each.outcomes[0].reward for each in transitions] == expected
    assert transitions[0].outcomes[0].state == transitions[1].state

    pieces = BertWordPieceTokenizer()
    pieces.train_from_iterator([each.state for each in transitions], 300, show_progress=False)
    special = {"cls_token": "[CLS]", "sep_token": "[SEP]", "pad_token": "[PAD]"}
    PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, **special).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AlbertConfig(vocab_size=pieces.get_vocab_size(), max_position_embeddings=32, **sizes)
    AlbertModel(config).save_pretrained(tmp_path)
    settings = replace(PAPER, critic=str(tmp_path), critic_learning_rate=0.05)
    critics = Critics(settings, torch.device("cpu"))
    before = critics.losses(transitions)["q"]
    critics.fit(transitions, seed=0)
    assert critics.losses(transitions)["q"] < before
    with pytest.raises(LusterError, match="not an encoder"):
        Critics(replace(settings, critic=str(tiny_backbone())), torch.device("cpu"))
