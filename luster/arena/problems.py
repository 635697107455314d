"""What to tell the user when something fails."""

import errno
import logging

from feedback_db import StoreError
from feedback_db.connection import DISK_FULL
from luster.types import LusterError

EXPECTED = (LusterError, StoreError)


def explain(error: Exception) -> str:
    """A message for the page. A fault of ours also leaves its traceback in the terminal."""
    if isinstance(error, EXPECTED):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DISK_FULL
    logging.getLogger("luster").error("Unexpected failure", exc_info=error)
    return f"Something went wrong ({type(error).__name__}). The app's terminal has the details."
