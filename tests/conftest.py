import json
import os
import random
import shutil
import signal
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import settings
from platformdirs import user_cache_path

from luster.model.checkpoints import register
from luster.types import CONDUCTS, EMOTIONS
from luster.world.tables import load_tables, tables_path
from luster.world.venues import load_venues

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

BACKBONE = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def venue_file():
    """The real venue database, downloaded once for each machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUSTER_HOME", str(user_cache_path("luster-tests")))
        load_tables()
        return tables_path()


@pytest.fixture(scope="session", autouse=True)
def session_home(venue_file):
    """No test touches the user's own LUSTER_HOME."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUSTER_HOME", folder)
        shutil.copy(venue_file, folder)
        yield Path(folder)


@pytest.fixture
def fresh_home(tmp_path, monkeypatch, venue_file):
    """A LUSTER_HOME that holds only the venue database."""
    (folder := tmp_path / "home").mkdir()
    shutil.copy(venue_file, folder)
    monkeypatch.setenv("LUSTER_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def venues(session_home):
    return load_venues()


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("LUSTER_TEST_DATA")):
        pytest.skip("LUSTER_TEST_DATA does not name a folder of corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """Makes a folder with a two-layer model of an architecture, and the real backbone's tokenizer."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    from luster.model.downloads import fetch_backbone

    tokenizer, made = AutoTokenizer.from_pretrained(fetch_backbone(BACKBONE)), {}

    def make(architecture="llama"):
        if architecture not in made:
            sizes = {
                "hidden_size": 32,
                "intermediate_size": 64,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
            }
            tokens = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
            config = AutoConfig.for_model(architecture, max_position_embeddings=2048, **sizes, **tokens)
            torch.manual_seed(0)
            made[architecture] = folder = tmp_path_factory.mktemp(architecture)
            AutoModelForCausalLM.from_config(config).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return made[architecture]

    return make


@pytest.fixture(scope="session")
def tiny_checkpoint(tiny_backbone, session_home):
    """An untrained system called `tiny`, in the session's LUSTER_HOME."""
    from peft import LoraConfig, get_peft_model

    from luster.model.backbone import load_backbone, save_adapter

    backbone = str(tiny_backbone())
    lora = LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    model = get_peft_model(load_backbone(backbone)[0], lora)
    return register(
        "tiny",
        lambda folder: save_adapter(model, folder),
        backbone=backbone,
        revision=None,
        emotional=True,
        training={},
    )


@pytest.fixture(scope="session")
def tiny_corpus(venues, tmp_path_factory):
    """Scripted dialogues as a ConvLab unified archive: 12 to train on, and 3 in each other split."""
    from luster.corpus.scripted import scripted_dialogue

    def acts(said):
        return {
            "all": [
                {key: value for key, value in act._asdict().items() if value or key == "slot"} for act in said
            ]
        }

    records, conducts = [], {}
    for number, split in enumerate(["train"] * 12 + ["validation"] * 3 + ["test"] * 3):
        turns = []
        for exchange in scripted_dialogue(venues, random.Random(number)).exchanges:
            turn = exchange.turn
            labels = {"state": turn.state, "emotion": [{"emotion": EMOTIONS.index(turn.emotion)}]}
            turns.append({"utterance": exchange.user, "dialogue_acts": acts(exchange.user_acts), **labels})
            conducts[f"{number}-{len(turns)}"] = CONDUCTS.index(turn.conduct)
            turns.append(
                {"utterance": turn.response, "dialogue_acts": acts(turn.actions or ()), "utt_idx": len(turns)}
            )
        records.append({"dialogue_id": str(number), "data_split": split, "turns": turns})
    with zipfile.ZipFile(path := tmp_path_factory.mktemp("corpus") / "data.zip", "w") as archive:
        archive.writestr("data/dialogues.json", json.dumps(records))
        archive.writestr("data/system_conduct.json", json.dumps(conducts))
    return path
