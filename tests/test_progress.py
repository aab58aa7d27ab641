from itertools import count

from tseetc import progress


def test_slow_work_says_how_long_is_left_even_without_a_terminal(monkeypatch, capsys):
    ticks = count(0, 5)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(ticks))
    with progress.report_without_terminal(), progress.progress_if_slow("Sampling", 101) as advance:
        for _ in range(8):
            advance(1)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Sampling: 7% done, about 8 min left.\n"


def test_quick_work_says_nothing(capsys):
    with progress.report_without_terminal(), progress.progress_if_slow("Sampling", 10) as advance:
        advance(5)
    assert capsys.readouterr().err == ""
