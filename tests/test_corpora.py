"""Corpora as they are published and saved, and fetching them. The dialogues are made up."""

import json
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.corpus import files, sources
from luster.corpus.lessons import prepare
from luster.corpus.reading import read_corpus
from luster.types import Act, LusterError

NAMES = {"train": "MUL0001.json", "validation": "SNG0002.json", "test": "PMUL0003.json"}
NOTHING = [["none", "none"]]
BOOKED = [{"name": "acorn guest house", "reference": "AB12CD34"}]


def metadata(hotel=(), book=(), train=(), booked=()):
    return {
        "bus": {"book": {"booked": [], "people": ""}, "semi": {"destination": "ely"}},
        "police": {"book": {"booked": []}, "semi": {}},
        "hotel": {
            "book": {"booked": list(booked), "stay": "", "day": "", "people": "", **dict(book)},
            "semi": {"name": "not mentioned", "pricerange": "", "area": "none", **dict(hotel)},
        },
        "train": {
            "book": {"booked": [], "people": "", "ticket": "4.40"},
            "semi": {"leaveAt": "", **dict(train)},
        },
    }


HOTEL, STAY = (
    {"pricerange": "moderate", "name": "acorn guest house"},
    {"stay": "2", "day": "friday", "people": "1"},
)
LOG = [
    ("Is the Acorn Guest House moderately priced? ", {"Hotel-Inform": [["Name", "Acorn Guest House"]]}, {}),
    (
        "It is moderate. Shall I book it?",
        {"Booking-Inform": NOTHING, "Hotel-Inform": [["Price", "moderate"]]},
        metadata(HOTEL),
    ),
    ("Oh lovely! Just me, 2 nights from Friday. And a train.", {"Train-Inform": NOTHING}, {}),
    (
        "Your reference is AB12CD34 for Friday.",
        {"Booking-Book": [["Day", "Friday"], ["Ref", "AB12CD34"]]},
        metadata(HOTEL, STAY, booked=BOOKED),
    ),
    ("To King's Lynn, after 10:00.", {"Train-Inform": [["Leave", "10:00"], ["Dest", "King 's Lynn"]]}, {}),
    (
        "It takes 47 minutes. Which day?",
        {"Train-Request": [["Day", "?"]], "Train-Inform": [["Time", "47 minutes"]]},
        metadata(HOTEL, STAY, {"leaveAt": "10:00"}, BOOKED),
    ),
    ("Forget it, thanks.", {}, {}),
    ("Goodbye.", {"general-bye": NOTHING}, metadata(HOTEL, STAY, {"leaveAt": "10:00"}, BOOKED)),
]
FELT = ["neutral", "excited", "neutral", "satisfied"]


def emotion(place):
    votes = [{"annotator": "0a1b2c3d", "annotation": 2}] * 3
    return [] if place % 2 else [*votes, {"emotion": (0, 5, 0, 6)[place // 2], "sentiment": 0}]


def multiwoz():
    log = [
        {"text": text, "metadata": state, "dialog_act": acts, "span_info": []} for text, acts, state in LOG
    ]
    return {
        "data.json": {name: {"goal": {"message": []}, "log": log} for name in NAMES.values()},
        "valListFile.txt": NAMES["validation"] + "\n",
        "testListFile.txt": NAMES["test"] + "\n",
    }


def emowoz():
    log = [
        {"text": text, "emotion": emotion(place), "dialog_act": acts, "span_info": []}
        for place, (text, acts, _) in enumerate(LOG)
    ]
    parts = ({"multiwoz": [name], "dialmage": [f"DMAGE{n}.json"]} for n, name in enumerate(NAMES.values()))
    return {
        "emowoz-multiwoz.json": {name: {"log": log} for name in NAMES.values()},
        "emowoz-dialmage.json": {f"DMAGE{number}.json": {"log": log[2:4]} for number in range(3)},
        "data-split.json": dict(zip(("train", "dev", "test"), parts, strict=True)),
    }


def convlab():
    """As its conversion of EmoWOZ's files makes it, with states that are all empty."""
    acts = {"binary": [{"intent": "inform", "domain": "hotel", "slot": ""}]}
    turns = [
        {"speaker": ("user", "system")[place % 2], "utterance": text, "utt_idx": place, "dialogue_acts": acts}
        | {"emotion": emotion(place), "state": {"hotel": {"name": ""}}}
        for place, (text, *_) in enumerate(LOG)
    ]
    records = [
        {"data_split": split, "dialogue_id": f"emowoz-{split}-0", "original_id": name, "turns": turns}
        for split, name in NAMES.items()
    ]
    return {"dialogues.json": records, "system_conduct.json": {f"{NAMES['test']}-7": 4}}


def sgd_record(*speakers):
    return {"dialogue_id": "1_7", "turns": [{"speaker": who, "utterance": who.lower()} for who in speakers]}


def sgd():
    folders = ("train", "dev", "test", "sgd_x/data/v1/test")
    return {f"{folder}/dialogues_001.json": [sgd_record("USER", "SYSTEM")] for folder in folders}


def save(place, contents, inside="", encoding="utf-8"):
    """In a folder, or in a zip file as a Mac makes them."""
    texts = {name: each if isinstance(each, str) else json.dumps(each) for name, each in contents.items()}
    if place.suffix == ".zip":
        place.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(place, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in texts.items():
                archive.writestr(f"__MACOSX/{inside}._{name}", b"\0\5\26\7")
                archive.writestr(inside + name, text.encode(encoding))
        return place
    for name, text in texts.items():
        (file := place / inside / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding, newline="\r\n")
    return place


def turns(path, split="test"):
    [[dialogue]] = read_corpus(path, split)
    return [exchange.turn for exchange in dialogue.exchanges]


def luster(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_multiwoz_is_read_in_the_unified_names(tmp_path):
    splits = read_corpus(save(tmp_path, multiwoz()), *NAMES)
    assert {dialogue.split: dialogue.id for [dialogue] in splits} == NAMES
    exchanges = splits[0][0].exchanges
    assert exchanges[0].user == "Is the Acorn Guest House moderately priced?"
    assert [each.turn.domain for each in exchanges] == ["hotel", "hotel", "train", "general"]
    assert exchanges[2].turn.state == {
        "hotel": {"price range": "moderate", "name": "acorn guest house"}
        | {"book stay": "2", "book day": "friday", "book people": "1"},
        "train": {"leave at": "10:00"},
    }
    assert [[tuple(filter(None, act)) for act in each.turn.actions] for each in exchanges] == [
        [("inform", "hotel", "price range", "moderate"), ("offerbook", "hotel")],
        [
            ("inform", "hotel", "ref", "AB12CD34"),
            ("inform", "hotel", "book day", "Friday"),
            ("book", "hotel"),
        ],
        [("inform", "train", "duration", "47 minutes"), ("request", "train", "day")],
        [("bye", "general")],
    ]
    assert exchanges[2].user_acts == (
        Act("inform", "train", "destination", "King's Lynn"),
        Act("inform", "train", "leave at", "10:00"),
    )


def test_a_booking_in_multiwoz_is_taught_as_one(tmp_path, venues):
    [[dialogue]] = read_corpus(save(tmp_path, multiwoz()), "train")
    turn = prepare(venues, dialogue).exchanges[1].turn
    assert (turn.booking.entity["name"], turn.booking.reference) == ("acorn guest house", "AB12CD34")
    assert turn.actions


@pytest.mark.parametrize("release", [multiwoz, emowoz, convlab, sgd])
def test_a_release_is_the_same_however_it_was_saved(release, tmp_path, monkeypatch):
    contents = release()
    clean = read_corpus(save(tmp_path / "clean", contents), *NAMES)
    zipped = save(tmp_path / "both" / "data (1).zip", contents, "Release/")
    shutil.unpack_archive(shutil.copy(zipped, tmp_path / "alone.zip"), zipped.parent)
    renamed = {name.upper(): content for name, content in contents.items()}
    windows = save(tmp_path / "windows", renamed, "a/b", "utf-8-sig")
    places = [zipped, zipped.parent, save(tmp_path / "held" / "x.zip", contents, "a\\").parent, windows]
    places += [
        tmp_path / "clean" / name for name in contents if not name.startswith(("sgd_x", "emowoz-dial"))
    ]
    assert all(read_corpus(place, *NAMES) == clean for place in places)
    monkeypatch.chdir((tmp_path / "clean" / next(iter(contents))).parent)
    assert read_corpus(Path(next(iter(contents)).rpartition("/")[2]), *NAMES) == clean


def test_emowoz_has_no_states_until_multiwoz_is_beside_it(tmp_path):
    for release, folder in ((emowoz, tmp_path / "zenodo"), (convlab, tmp_path / "convlab")):
        alone = turns(save(folder, release()))
        assert [(turn.emotion, turn.state) for turn in alone] == [(felt, None) for felt in FELT]
        with pytest.raises(LusterError, match=r"no dialogue states.*MultiWOZ_2\.1\.zip"):
            read_corpus(folder, "train", needs=["acts", "states"])
        plain = turns(save(folder / "MultiWOZ_2.1.zip", multiwoz(), "MultiWOZ_2.1/"))
        joined = turns(folder)
        assert [turn.emotion for turn in plain + joined] == [None] * 4 + FELT
        assert [(turn.state, turn.actions) for turn in joined] == [
            (turn.state, turn.actions) for turn in plain
        ]
    assert [turn.conduct for turn in joined] == [None, None, None, "appreciative"]


def test_dialmage_is_read_only_when_it_is_named(tmp_path):
    [turn] = turns(save(tmp_path, emowoz()) / "emowoz-dialmage.json")
    assert (turn.emotion, turn.domain, turn.actions) == ("excited", None, None)
    assert len(turns(tmp_path)) == len(FELT)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"notes.txt": "", "other/data.json": []}, "is not a corpus"),
        ({"data.zip": "<html>"}, r"data\.zip is not a whole zip file"),
        ({"data.json": {}}, r"needs valListFile\.txt beside it"),
        ({"emowoz-multiwoz.json": {}}, r"needs data-split\.json beside it"),
        (multiwoz() | {"testListFile.txt": "404: Not Found"}, "is in the list of the test split"),
        (
            multiwoz() | {"data.json": {name: {} for name in NAMES.values()}},
            "at PMUL0003.json: 'log' is missing",
        ),
        (emowoz() | {"emowoz-multiwoz.json": "version https://git-lfs"}, "is not JSON.*Git LFS"),
        (emowoz() | {"data-split.json": {"train": {"multiwoz": []}}}, "'dev' is missing"),
        (convlab() | {"system_conduct.json": {"a-1": "NA"}}, "system_conduct.json .* from -1 to 4, not 'NA'"),
        (
            {"dialogues.json": json.dumps(convlab()["dialogues.json"]).replace('"Goodbye."', "null")},
            "text, not None",
        ),
        ({"dialogues.json": [{"turns": []}]}, "each with a data_split"),
        ({"dialogues.json": convlab()["dialogues.json"][:2]}, "no dialogues in the test split"),
        (convlab() | {"old/dialogues.json": []}, "more than one corpus"),
        (convlab() | sgd(), "more than one corpus"),
        ({"test/dialogues_002.json": [{"dialogue_id": "7"}]}, "002.json .* 0.turns: Field required"),
        ({"test/dialogues_002.json": [sgd_record("SYSTEM", "USER")]}, "1_7, USER and SYSTEM"),
        ({"dialogues.json": " " * (10**6 + 1)}, "over the limit of 1 MB"),
    ],
    ids=range(17),
)
def test_what_cannot_be_read_is_named_with_its_cause(contents, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_MEGABYTES", 1)
    with pytest.raises(LusterError, match=cause):
        read_corpus(save(tmp_path, contents), "test")


def test_a_file_of_ones_own_is_not_taken_for_the_corpus_beside_it(tmp_path):
    with pytest.raises(LusterError, match=r"mine\.json is not a corpus"):
        read_corpus(save(tmp_path, convlab() | {"mine.json": []}) / "mine.json", "test")


def test_the_real_corpora(test_data):
    [dialogues] = read_corpus(test_data / "sgd.zip", "test")
    assert len(dialogues) == 128
    assert dialogues[0].exchanges[0].turn.response.startswith("Any preference")
    [dialogues] = read_corpus(test_data / "emowoz", "test", needs=["states", "acts", "emotions", "conducts"])
    assert (len(dialogues), sum(len(each.exchanges) for each in dialogues)) == (600, 4416)


@pytest.fixture
def publisher(fresh_home, tmp_path, monkeypatch):
    """Serves every source's files from a folder on this machine, and gives that and the requests."""
    folder, asked = save(tmp_path / "published", emowoz()), []
    save(folder / "MultiWOZ_2.1.zip", multiwoz(), "MultiWOZ_2.1/")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path[1:])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, source in sources.SOURCES.items():
            local = {file: f"http://127.0.0.1:{server.server_port}/{file}" for file in source.addresses}
            monkeypatch.setitem(sources.SOURCES, name, source._replace(addresses=local))
        yield folder, asked
        server.shutdown()


def test_a_fetched_corpus_goes_by_its_name_and_is_downloaded_once(publisher):
    assert "luster corpus fetch emowoz-zenodo" in luster("corpus", "show", "emowoz-zenodo").stderr
    counts = json.loads(luster("corpus", "fetch", "emowoz-zenodo", "--json").stdout)["splits"]["test"]
    assert counts == {"dialogues": 1, "turns": 4, "states": 4, "acts": 4, "emotions": 4, "conducts": 0}
    assert "--data emowoz-zenodo" in luster("corpus", "fetch", "emowoz-zenodo").stdout
    assert sorted(publisher[1]) == sorted(sources.SOURCES["emowoz-zenodo"].addresses)
    assert "no conduct labels" in luster("corpus", "show", "emowoz-zenodo").stdout
    listed = json.loads(luster("corpus", "list", "--json").stdout)
    assert [row["name"] for row in listed if row["fetched"]] == ["emowoz-zenodo"]


@pytest.mark.parametrize(("served", "cause"), [(None, "404"), ("\n<html>Sign in</html>", "a web page")])
def test_a_failed_fetch_says_what_to_download_and_takes_it_once_it_is_there(publisher, served, cause):
    (file := publisher[0] / "emowoz-dialmage.json").rename(kept := publisher[0] / "kept")
    if served:
        file.write_text(served)
    said, folder = luster("corpus", "fetch", "emowoz-zenodo").stderr, sources.folder_of("emowoz-zenodo")
    wanted = [file.name, "MultiWOZ_2.1.zip"]
    addresses = sources.SOURCES["emowoz-zenodo"].addresses
    assert cause in said
    assert [name for name in addresses if f"{addresses[name]}\n    as {folder / name}" in said] == wanted
    assert {path.name for path in folder.iterdir()} == addresses.keys() - wanted
    kept.rename(folder / file.name)
    assert luster("corpus", "fetch", "emowoz-zenodo").exit_code == 0


def test_an_interrupted_fetch_leaves_no_part_of_a_file(publisher, monkeypatch):
    def interrupted(address, file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.file_download.http_get", interrupted)
        assert luster("corpus", "fetch", "multiwoz").exit_code == 130
    assert not any(sources.folder_of("multiwoz").iterdir())
    assert "no emotion labels" in luster("corpus", "fetch", "multiwoz").stdout
