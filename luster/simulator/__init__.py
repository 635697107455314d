"""The simulated user: goal keeping, emotion and wording."""
