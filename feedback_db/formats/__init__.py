"""The files that feedback comes in and goes out as, one module each."""
