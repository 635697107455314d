"""Blind rating studies: design, assignment and statistics. Nothing here imports gradio or torch."""
