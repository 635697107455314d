import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported(path):
    """Top-level packages, wherever in the file they are imported."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("feedback_db", {"luster", "trainers", "benchmarks"}),
        ("luster", {"trainers", "benchmarks", "sqlite3", "sqlite_utils"}),
        ("trainers", {"benchmarks", "sqlite3", "sqlite_utils"}),
    ],
)
def test_imports_run_one_way_and_only_the_store_has_sql(package, forbidden):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    assert [(path.name, name) for path in paths for name in imported(path) if name in forbidden] == []


def test_the_world_the_corpora_and_the_store_need_neither_torch_nor_gradio():
    folders = ("luster/world", "luster/corpus", "feedback_db")
    paths = [path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.py")]
    modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split())
    assert "luster.world.venues" in loaded
    assert not {"torch", "gradio"} & loaded
