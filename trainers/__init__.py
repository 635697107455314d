"""Supervised and reinforcement learning."""
