"""Every speed figure beside its baseline: `python -m benchmarks`."""

import luster  # noqa: F401  (first, so that it handles Ctrl-C during the other imports)
