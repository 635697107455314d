"""Where the product keeps what it stores."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    """The folder named by `LUSTER_HOME`, or else the platform's user data folder."""
    folder = Path(os.environ.get("LUSTER_HOME") or user_data_path("luster")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
