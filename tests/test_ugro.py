"""`luster reproduce ugro` on a tiny T5, the systems that it makes, and Schema-Guided Dialogue."""

import json
import re
import shutil
import string
import zipfile
from itertools import count
from pkgutil import resolve_name

import pytest
import torch
from click.testing import CliRunner
from tokenizers import Tokenizer, decoders, pre_tokenizers
from tokenizers.models import Unigram
from transformers import PreTrainedTokenizerFast, T5Config, T5ForConditionalGeneration

from luster.cli import main
from luster.corpus.reading import read_corpus
from luster.model import seq2seq, turn_format
from luster.model.checkpoints import WEIGHTS, find_checkpoint
from luster.reproduction import pipeline
from luster.systems.registry import load_system
from luster.types import Conversation, Sampling, Turn, finished_turns
from trainers import replies, sl
from trainers.policies import open_policy
from trainers.ppo import PPO
from trainers.practice import Rewarded, centred
from trainers.rl_settings import Settings
from trainers.runs import start_accelerator

ANSWERS = {"Play a song.": "Which artist?", "Find me a flight.": "Where to, and when?"}
SONG, FLIGHT = (Conversation().with_user(text) for text in ANSWERS)
LONG = FLIGHT.with_turn(Turn(response="Where to, and when?")).with_user("Play a song.")
SGD_OPTIONS = "--history-tokens 100 --epochs 100 --learning-rate 0.02 --rank 8 --alpha 16 --dropout 0"


def sgd_record(number, *texts):
    turns = [
        {"speaker": ("USER", "SYSTEM")[at % 2], "utterance": x, "frames": []} for at, x in enumerate(texts)
    ]
    return {"dialogue_id": f"1_{number:05}", "services": ["Music_1"], "turns": turns}


def sgd_archive(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"master/{name}", content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.fixture(scope="module")
def tiny_sgd(tmp_path_factory):
    records = [sgd_record(number, *pair) for number, pair in enumerate(ANSWERS.items())]
    files = {f"{split}/dialogues_001.json": records for split in ("train", "dev", "test")}
    files |= {"sgd_x/data/v1/test/dialogues_001.json": records, "test/schema.json": []}
    return sgd_archive(tmp_path_factory.mktemp("sgd") / "sgd.zip", files)


@pytest.fixture(scope="module")
def tiny_t5(tmp_path_factory):
    """Like Flan-T5, it has more output rows than tokens, and its special tokens are ordinary pieces."""
    # Fixed pieces, so that what it learns does not hang on the wording of the scripted dialogues.
    words = dict.fromkeys(re.findall(r"\w+", " ".join([*ANSWERS, *ANSWERS.values(), "User Assistant"])))
    letters = string.ascii_letters + string.digits + string.punctuation
    known = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in words), *letters]
    pieces, folder = Tokenizer(Unigram([(each, -1.0) for each in known], 2)), tmp_path_factory.mktemp("t5")
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=pieces, **special).save_pretrained(folder)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "vocab_size": 256}
    torch.manual_seed(0)
    T5ForConditionalGeneration(
        T5Config(decoder_start_token_id=0, tie_word_embeddings=False, **sizes)
    ).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def reproduce(tmp_path_factory, venue_file, tiny_corpus, tiny_sgd, tiny_t5):
    """Runs the command, with its processes in this one."""
    shutil.copy(venue_file, home := tmp_path_factory.mktemp("home"))
    dialogues = (
        f"USER\tHello {n}\t\t3\nSYSTEM\tHi.\t\t\nUSER\tBye\t\t3,4\nUSER\tOVERALL\t\t3\n" for n in range(20)
    )
    (uss := home / "MWOZ.txt").write_text("\n".join(dialogues))
    launched = []

    def in_process(arguments, what):
        launched.append(arguments[-1])
        own = SGD_OPTIONS.split() if arguments[-1] == "paper-sgd-ugro-sl" else []
        result = CliRunner().invoke(
            resolve_name(f"{arguments[1]}:main"), arguments[2:] + own, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output

    def run(*more):
        options = ["--data", tiny_corpus, "--sgd", tiny_sgd, "--uss", uss, "--backbone", tiny_t5]
        options += ["--sl-options", "--epochs 0.3 --validation-dialogues 1"]
        options += ["--rl-options", "--minutes 0.0001 --contexts 2 --samples 3 --response-temperature 2"]
        launched.clear()
        arguments = ["reproduce", "ugro", *map(str, [*options, *more])]
        return CliRunner().invoke(main, arguments, catch_exceptions=False), launched

    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"HOME": home, "PRECISION": "fp32", "DEVICE": "cpu"}.items():
            patch.setenv(f"LUSTER_{name}", str(value))
        patch.setattr(turn_format, "RESPONSE_TOKENS", 12)  # an untrained model never stops by itself
        patch.setattr(pipeline, "run_python", in_process)
        yield run


@pytest.fixture(scope="module")
def results(reproduce, tiny_corpus, tmp_path_factory):
    [dialogues] = read_corpus(tiny_corpus, "test")
    perfect = {each.id: [{"response": x.turn.response} for x in each.exchanges] for each in dialogues}
    (file := tmp_path_factory.mktemp("recorded") / "PPTOD.json").write_text(json.dumps(perfect))
    CliRunner().invoke(main, ["recorded", "import", str(file)])
    result, launched = reproduce("--json")
    assert result.exit_code == 0, result.output
    assert launched == ["paper-ugro-sl", "paper-ugro", "paper-sgd-ugro-sl", "paper-sgd-ugro"]
    return json.loads(result.stdout)


def test_both_corpora_are_measured_before_and_after_ppo_beside_the_published_figures(results):
    multiwoz, schema_guided = (results["replies"][corpus]["systems"] for corpus in ("MultiWOZ", "SGD"))
    assert multiwoz["ugro"]["published"]["bleu"] == 0.343
    assert multiwoz["ugro"]["measured"]["checkpoint"] == find_checkpoint("paper-ugro").id
    assert multiwoz["ugro"]["measured"]["delexicalised"]["bleu"] < 0.1
    assert multiwoz["pptod"]["measured"]["delexicalised"]["bleu"] == pytest.approx(1)
    assert multiwoz["hdno"]["measured"] is schema_guided["pptod"]["measured"] is None
    assert schema_guided["ugro-sl"]["measured"]["as_written"]["rouge"] == 1
    assert schema_guided["ugro"]["measured"]["delexicalised"] is None
    assert results["replies"]["SGD"]["judge"] == results["satisfaction"]["MWOZ"]["judge"]
    assert find_checkpoint("paper-sgd-ugro").parent == find_checkpoint("paper-sgd-ugro-sl").id


def test_a_finished_run_is_only_printed_and_a_wrong_corpus_is_refused(
    results, reproduce, tiny_sgd, monkeypatch
):
    monkeypatch.delattr(seq2seq.Seq2Seq, "write")
    result, launched = reproduce()
    assert not launched
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["BERT", "(published)", "85.4%", "31.6%", "26.9%", "27.1%"] in rows
    assert [row[2:6] for row in rows if row[:1] == ["pptod"]] == [
        ["100.0", "19.2", "100.0", "31.2"],
        ["n/a", "9.7", "n/a", "22.0"],
    ]
    result, launched = reproduce("--data", tiny_sgd, "--prefix", "other-")
    assert "is not MultiWOZ" in result.stderr
    assert not launched


def test_the_reply_depends_on_the_history_and_a_bad_message_costs_one_reply(results):
    system = load_system("paper-sgd-ugro-sl")
    done = {
        each.position: each for each in system.respond([FLIGHT, Conversation().with_user(" "), SONG, LONG])
    }
    assert "empty" in str(done[1].error)
    assert done[2].turn == Turn(response="Which artist?", checkpoint=find_checkpoint("paper-sgd-ugro-sl").id)
    assert done[0].turn.response == "Where to, and when?"
    assert [done[3].turn] == finished_turns(system, [LONG])
    hot = [finished_turns(system, [SONG] * 3, Sampling(response_temperature=5), seed) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]


def test_the_earliest_history_gives_way_and_typed_tokens_stay_text(results):
    network = load_system("paper-sgd-ugro").network
    tokens = network.history(Conversation().with_user("a " * 900 + "</s> <pad> Play a song.").messages)
    assert len(tokens) == 100
    assert network.text(tokens).endswith("Play a song. Assistant:")
    assert (tokens.count(1), tokens.count(0)) == (1, 0)


def test_ppo_scores_what_it_sampled_learns_and_serves_what_it_learned(results):
    settings = Settings(learning_rate=0.01, layer_share=1, kl_weight=0)
    policy = open_policy(find_checkpoint("paper-sgd-ugro-sl"), settings, torch.device("cpu"))
    ppo, warm = PPO(policy, settings, start_accelerator()), Sampling(response_temperature=3)
    for step in range(12):
        groups = policy.sample([LONG, SONG], 12, warm, step)
        for group in groups if step in (0, 3) else ():
            sampled = torch.cat([sample.log_probabilities for sample in group.samples])
            torch.testing.assert_close(policy.score(group).log_probabilities, sampled, atol=1e-4, rtol=0)
            assert torch.allclose(policy.score(group, start=True).log_probabilities, sampled, atol=1e-4) == (
                not step
            )
            assert max(max(sample.trace[0]) for sample in group.samples) < 120
        ppo.learn(
            [Rewarded(g, centred([float("Where" in turn.response) for turn in g.turns])) for g in groups],
            step,
        )
    policy.register("where", {})
    before, after = (
        sum("Where" in turn.response for turn in finished_turns(load_system(name), [SONG, LONG] * 30, warm))
        for name in ("paper-sgd-ugro-sl", "where")
    )
    assert after > before + 10


def test_an_interrupted_training_resumes_to_the_same_weights(reproduce, tiny_t5, tiny_corpus, monkeypatch):
    def train(name):
        options = f"--preset ugro --epochs 0.5 --validation-dialogues 0 --name {name}".split()
        return CliRunner().invoke(sl.main, [*options, "--backbone", tiny_t5, "--data", str(tiny_corpus)])

    def interrupted(self, batch):
        if next(steps) == 1:
            raise KeyboardInterrupt
        return learn(self, batch)

    learn, steps = replies.Replies.learn, count()
    monkeypatch.setattr(replies.Replies, "learn", interrupted)
    monkeypatch.setattr("trainers.runs.Run.clock", staticmethod(lambda: 0.0))
    assert [train(name).exit_code for name in ("resumed", "resumed", "whole")] == [130, 0, 0]
    assert len({(find_checkpoint(name).folder / WEIGHTS).read_bytes() for name in ("resumed", "whole")}) == 1


def test_only_a_seq2seq_system_learns_from_sgd_and_from_a_seq2seq_parent(results, tiny_sgd):
    def refusal(*options):
        return CliRunner().invoke(sl.main, ["--data", str(tiny_sgd), "--name", "x", *options]).stderr

    assert "only --kind seq2seq can learn" in refusal("--no-emotion")
    assert "wrong sort of backbone" in refusal("--from", "paper-ugro-sl", "--kind", "chitchat")
