"""A whole study with scripted raters, a trainer and a crash, to show what the app does under them."""
