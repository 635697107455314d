import json
import zipfile

import pytest

from luster.types import LusterError
from luster.world.ontology import DOMAINS
from luster.world.spelling import clock_time, display
from luster.world.tables import install_tables, load_tables, tables_path


@pytest.mark.parametrize(
    ("domain", "slot", "written", "spelled"),
    [
        ("hotel", "type", "Guest House", "guesthouse"),
        ("hotel", "name", "el shaddia guest house", "el shaddai"),
        ("hotel", "name", "the Acorn", "acorn guest house"),
        ("hotel", "name", "Rosas B&B", "rosa's bed and breakfast"),
        ("hotel", "parking", "free", "yes"),
        ("hotel", "book people", "three", "3"),
        ("hotel", "area", "don't care", "dontcare"),
        ("restaurant", "name", "restaurant 2 two", "restaurant two two"),
        ("restaurant", "name", "pizza hut", "pizza hut"),
        ("restaurant", "food", "itallian", "italian"),
        ("restaurant", "food", "north indian", "north indian"),
        ("attraction", "name", "St Johns College", "saint john's college"),
        ("attraction", "type", "night club", "nightclub"),
        ("train", "destination", "Stansted", "stansted airport"),
        ("train", "destination", "london", "london"),
        ("train", "leave at", "5:45pm", "17:45"),
        ("taxi", "destination", "nirala", "the nirala"),
        ("taxi", "destination", "cambridge train station", "cambridge train station"),
    ],
)
def test_values_take_the_database_spelling(venues, domain, slot, written, spelled):
    assert venues.canonical(domain, slot, written) == spelled


def test_every_name_is_found_as_it_is_displayed(venues):
    for domain in ("attraction", "hotel", "restaurant"):
        for row in venues.rows(domain):
            assert venues.canonical(domain, "name", row["name"]) == row["name"]
            [mention] = venues.mentions(f"Try {display('name', row['name'])}, please.")
            assert mention.entities == (row,)


def test_everyday_words_are_not_names(venues):
    assert not venues.mentions("Good luck! May I ask which is the place by the bridge that you want?")
    assert not venues.mentions("It is at 6 Lensfield Road.")


def test_times():
    written = ["7pm", "12 am", "12:15 p.m.", "930", "25:00", "soon"]
    assert list(map(clock_time, written)) == ["19:00", "00:00", "12:15", "09:30", None, None]


def test_a_train_after_midnight_does_not_arrive_by_morning(venues):
    route = {"departure": "cambridge", "destination": "london liverpool street", "day": "monday"}
    assert [row["leave at"] for row in venues.query("train", route | {"arrive by": "08:00"})] == ["05:59"]


def test_facts_that_the_tables_lack_are_added_and_unknown_ones_left_out(venues):
    assert venues.rows("police")[0]["postcode"] == "cb11jg"
    assert {row["postcode"] for row in venues.rows("hospital")} == {"cb20qq"}
    assert sum("entrance fee" not in row for row in venues.rows("attraction")) == 23


def test_tables_come_from_a_corpus_archive(fresh_home):
    tables = load_tables()
    with zipfile.ZipFile(archive := fresh_home / "data.zip", "w") as zipped:
        for domain in DOMAINS:
            zipped.writestr(f"data/{domain}_db.json", json.dumps(tables[domain]))
    tables_path().unlink()
    install_tables(archive)
    assert load_tables() == tables


def test_a_bad_archive_is_refused_and_the_tables_stay(fresh_home):
    tables = load_tables()
    with zipfile.ZipFile(archive := fresh_home / "data.zip", "w") as zipped:
        zipped.writestr("hotel_db.json", "[]")
    with pytest.raises(LusterError, match=r"lacks attraction_db\.json"):
        install_tables(archive)
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(LusterError, match="cannot be read"):
        install_tables(archive)
    assert load_tables() == tables
    archive.unlink()
    (fresh_home / "taxi_db.json").write_text('["taxi_colors": []]')
    with pytest.raises(LusterError, match=r"its taxi_db\.json is not JSON"):
        install_tables(fresh_home)


def test_a_download_that_was_cut_short_is_named_and_not_kept(fresh_home, tmp_path, monkeypatch):
    (tmp_path / "convlab-3.0.1.tar.gz").write_bytes(b"the first bytes")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    tables_path().unlink()
    with pytest.raises(LusterError, match="arrived incomplete"):
        load_tables()
    assert not tables_path().exists()
