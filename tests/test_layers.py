"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from luster.world.ontology import DOMAINS

ROOT = Path(__file__).parents[1]
SQL = r"\b(SELECT .* FROM|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|CREATE (TABLE|INDEX)|PRAGMA)\b"
MOST_LINES = 450


def sources(*folders):
    paths = [path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert paths
    return paths


@cache
def nodes(path):
    return list(ast.walk(ast.parse((ROOT / path).read_bytes())))


def strings(path):
    """Less its docstrings."""
    prose = {node.value for node in nodes(path) if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes(path) if isinstance(node, ast.Constant) and node not in prose)
    return [value for value in constants if isinstance(value, str)]


def imported(path):
    """Modules, wherever in the file they are imported, or named as "module:attribute" to be so later."""
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
    yield from (text.replace(":", ".") for text in strings(path) if re.fullmatch(r"[\w.]+:[\w.]+", text))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("feedback_db", "luster|trainers|benchmarks"),
        ("luster", "trainers|benchmarks|sqlite3|sqlite_utils"),
        ("trainers", "benchmarks|sqlite3|sqlite_utils|gradio|luster.ui"),
    ],
)
def test_imports_run_one_way(package, forbidden):
    found = ((path, name) for path in sources(package) for name in imported(path))
    assert [(path, name) for path, name in found if re.match(rf"({forbidden})\b", name)] == []


def test_only_the_pages_import_gradio():
    paths = (path for path in sources("luster") if not path.is_relative_to("luster/ui"))
    assert [path for path in paths if any(name.startswith("gradio") for name in imported(path))] == []


def test_the_light_packages_load_neither_torch_nor_gradio():
    paths = sources("luster/world", "luster/corpus", "luster/study", "luster/arena", "feedback_db")
    modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split())
    assert "luster.world.venues" in loaded
    assert not {"torch", "gradio"} & loaded


def test_only_the_store_has_sql():
    def with_sql(*folders):
        return [path for path in sources(*folders) if any(re.search(SQL, text) for text in strings(path))]

    assert with_sql("feedback_db")
    assert with_sql("luster", "trainers", "benchmarks") == []


def test_no_domain_is_named_outside_the_world_and_the_corpora():
    # "train" is also a verb and a split, so a search cannot tell where it is the domain.
    names = re.compile(rf"\b({'|'.join(DOMAINS.keys() - {'train'})})s?\b", re.IGNORECASE)
    paths = set(sources("luster", "trainers", "feedback_db")) - set(sources("luster/world", "luster/corpus"))
    assert [(path, text) for path in paths for text in strings(path) if names.search(text)] == []


def test_no_file_is_long():
    paths = sources("luster", "trainers", "feedback_db", "benchmarks")
    assert [path for path in paths if (ROOT / path).read_bytes().count(b"\n") > MOST_LINES] == []
