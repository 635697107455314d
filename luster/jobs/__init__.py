"""Training in the background: the queue, its runner, and what a running trainer reports."""
