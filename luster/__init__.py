"""Chat with emotion-aware task-oriented dialogue systems, rate them, and train on the ratings."""

import os

from luster.interrupts import handle_interrupts

handle_interrupts()  # here, because every program's slow imports come after this one

# The libraries read these when they are imported, so they are set before any of them is.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
