"""Supervised and reinforcement learning."""

import luster  # noqa: F401  (first, so that it handles Ctrl-C during the other imports)
