"""The batching decoder that chat, evaluation and RL rollouts share."""

from luster.model.engine.engine import Engine

__all__ = ["Engine"]
