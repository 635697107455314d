"""Our systems elsewhere: over the Chat Completions protocol, and in ConvLab."""
