"""Starts the web app: `python app.py [--port P]`."""

from luster.cli.app import command

if __name__ == "__main__":
    command()
