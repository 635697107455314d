"""Where raters find the app, kept for the commands that print a link."""

from luster.home import home

DEFAULT_PORT = 7860


def remember_address(address: str) -> None:
    (home() / "address.txt").write_text(address, "utf-8")


def last_address() -> str:
    """The base of the app's links when it last started, with no final slash."""
    path = home() / "address.txt"
    return path.read_text("utf-8") if path.exists() else f"http://127.0.0.1:{DEFAULT_PORT}"
