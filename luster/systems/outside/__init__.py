"""Other people's systems, each named by an entry in the settings file."""
