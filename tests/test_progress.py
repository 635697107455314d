import threading

from luster import progress


def test_quick_work_is_silent_and_one_long_call_shows_a_clock(capsys, monkeypatch):
    with progress.progress("Copying"):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.01)
    with progress.progress("Copying") as bar:
        drawn = threading.Event()
        bar.display = lambda *_, **__: drawn.set()
        assert drawn.wait(60) and str(bar).startswith("Copying: 0")
