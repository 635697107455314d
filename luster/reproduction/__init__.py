"""The papers' whole pipelines, and their tables beside the published ones."""
