"""Readers that turn public corpora into Dialogues."""
