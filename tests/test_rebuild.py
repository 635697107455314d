"""`scripts/rebuild`, run in a copy of the checkout, with a stand-in for the hours of training."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from luster.model.checkpoints import SHIPPED

TRAINER = f"""#!{sys.executable} -S
import json, os, sys
home = os.environ["LUSTER_HOME"]
print(json.dumps(sys.argv[2:]))
if "--name" in sys.argv:
    os.makedirs(folder := f"{{home}}/checkpoints/{{sys.argv[-1]}}")
    open(f"{{folder}}/checkpoint.json", "w").close()
"""


@pytest.fixture
def rebuild(tmp_path):
    (root := tmp_path / "a checkout").mkdir()
    shutil.copytree(Path(__file__).parent.parent / "scripts", root / "scripts")
    (trainer := tmp_path / "trainer").write_text(TRAINER)
    trainer.chmod(0o755)
    for name in ("data.zip", "MWOZ.txt", "SGD.txt"):
        (tmp_path / name).touch()

    def run(*names):
        command = [root / "scripts/rebuild", tmp_path / "data.zip", tmp_path, *names]
        done = subprocess.run(
            command, env=os.environ | {"PYTHON": str(trainer)}, capture_output=True, text=True, check=False
        )
        return done, [json.loads(line) for line in done.stdout.splitlines()]

    run.shipped = root / "luster/shipped"
    return run


def test_it_rebuilds_every_shipped_system_with_commands_that_parse(rebuild):
    done, commands = rebuild()
    assert done.returncode == 0, done.stderr
    systems = {record.parent.name for record in SHIPPED.glob("*/checkpoint.json")}
    assert {folder.name for folder in rebuild.shipped.iterdir()} == systems
    built = []
    for module, *options in commands:
        given = importlib.import_module(module).main.make_context(module, options).params
        assert given.get("parent") in (None, *built)
        built.append(given.get("name", module).removeprefix("new-"))
    assert set(built) - systems == {"trainers.understanding", "trainers.emotion", "trainers.satisfaction"}
    assert rebuild()[1] == []


def test_it_takes_names_and_refuses_an_unknown_one(rebuild):
    assert [command[-1] for command in rebuild("luster-base")[1]] == ["new-luster-base"]
    done, commands = rebuild("luster-base-emotion", "nonesuch")
    assert (done.returncode, commands) == (2, [])
    assert "nonesuch" in done.stderr
