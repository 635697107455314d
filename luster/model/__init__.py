"""The turn format, the decoders that run it, and checkpoints."""
