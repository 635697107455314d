"""Corpus and interactive measures, and their reports."""
