"""The web app: one file per page, and what they share. The rules are in `luster.arena`."""
