"""The dialogue-level critics, which turn success at the end into an advantage for each turn."""
