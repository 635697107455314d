"""What a new user meets first: the wheel, the downloads, and Ctrl-C."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("luster", "trainers", "feedback_db")
FILES = {"config.json": b"{}", "model.safetensors": b"weights " * 1000}
FETCH = """
import click
from luster.cli import Command
from luster.model.downloads import fetch_backbone

click.command(cls=Command)(lambda: print(fetch_backbone("some/model", "c" * 40)))()
"""


def python(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, **pipes, **options)


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    litter = shutil.ignore_patterns("__pycache__", ".*")
    for name in PACKAGES:  # as empty files, which are quick to pack
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=litter, copy_function=lambda _, copy: Path(copy).touch()
        )
    wanted = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


class Hub(BaseHTTPRequestHandler):
    """Serves one model. Its first download of the weights stalls halfway."""

    def do_HEAD(self):
        self.server.requests += 1
        listing = [{"type": "file", "path": name, "size": len(FILES[name]), "oid": "0"} for name in FILES]
        content = FILES.get(self.path.rpartition("/")[2], json.dumps(listing).encode())
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        if self.path.endswith(".safetensors") and not self.server.stalled.is_set():
            self.wfile.write(content[: len(content) // 2])
            self.server.stalled.set()
            self.rfile.read()  # until the client goes
        else:
            self.wfile.write(content)


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.stalled = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_stops_on_ctrl_c_starts_again_and_then_needs_no_server(hub, tmp_path):
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_DOWNLOAD_TIMEOUT": "600"}
    environment = os.environ | settings | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}

    interrupted = python("-c", FETCH, env=environment)
    assert hub.stalled.wait(120)
    interrupted.send_signal(signal.SIGINT)
    _, told = interrupted.communicate(timeout=120)
    assert interrupted.returncode == 130 and "Interrupted." in told and "Traceback" not in told

    folder, _ = python("-c", FETCH, env=environment).communicate()
    assert {path.name: path.read_bytes() for path in Path(folder.strip()).iterdir()} == FILES
    assert not list(tmp_path.rglob("*.incomplete"))

    hub.requests = 0
    assert python("-c", FETCH, env=environment).communicate() == (folder, "")
    assert hub.requests == 0


PRESS = "os.kill(os.getpid(), signal.SIGINT); time.sleep(0.05)"


@pytest.mark.parametrize(
    ("library", "printed"),
    [
        (f"{PRESS}; print('whole')", "whole\n"),
        (f"{PRESS}; {PRESS}; print('whole')", ""),
        (f"class Dying:\n    def __del__(self): {PRESS}\ndef use(): Dying()", ""),
    ],
    ids=["an import finishes", "unless it is pressed twice", "a finaliser does not swallow it"],
)
def test_ctrl_c_before_a_command_begins(tmp_path, library, printed):
    (tmp_path / "library.py").write_text(f"import os, signal, time\ndef use(): pass\n{library}")
    program = python("-c", "import luster, library, time; library.use(); time.sleep(60)", cwd=tmp_path)
    output, told = program.communicate()
    assert (output, program.returncode) == (printed, -signal.SIGINT)
    assert told.endswith("\nInterrupted.\n") and "Traceback" not in told
