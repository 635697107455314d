"""Reads the dialogue acts of a message from its text."""
