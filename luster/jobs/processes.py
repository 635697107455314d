"""Starting a process that outlives its parent and its terminal, at low priority if need be."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from luster.home import home
from luster.jobs.files import job_file


def spawn(
    command: Sequence[str], name: str, variables: Mapping[str, str], folder: str | None = None, nice: int = 0
) -> subprocess.Popen[bytes]:
    """Run a module with its arguments, and add its output to the log of `name`."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        flags |= subprocess.IDLE_PRIORITY_CLASS if nice else 0
    shared = {"LUSTER_HOME": str(home().resolve()), "PYTHONIOENCODING": "utf-8"}
    with job_file(name, "log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", *command],  # without -P, a user's file could pass for a module
            cwd=folder,
            env={**os.environ, **shared, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=flags,
        )
    if nice and sys.platform != "win32":
        with suppress(OSError):  # it may be lower already, and only Linux has autogroups
            os.setpriority(os.PRIO_PGRP, process.pid, nice)
        # Linux shares the CPU between sessions first, so niceness alone does nothing against the app.
        with suppress(OSError):
            Path(f"/proc/{process.pid}/autogroup").write_text(str(nice))
    return process
