"""Decoding with transformers' `generate`, which the benchmarks and the rehearsal compare the engine with."""
