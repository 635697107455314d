"""The kinds of System, and the registry that names them."""
