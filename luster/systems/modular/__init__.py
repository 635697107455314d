"""The paper's modular systems: a tracker, a small policy over actions, and a generator."""
