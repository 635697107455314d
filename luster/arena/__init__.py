"""The rules behind the app's pages. Nothing here imports gradio or torch."""
