"""Checks a reply against the facts, and repairs it."""
