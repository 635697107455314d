"""Every speed figure beside its baseline: `python -m benchmarks`."""
