import tqdm.auto
import tqdm.notebook

from workbench.execution import monitor


def test_work_that_ends_early_leaves_no_bar_in_a_notebook(monkeypatch):
    shown = []

    class NotebookBar(tqdm.notebook.tqdm):
        def __init__(self, **options):
            super().__init__(display=False, **options)
            shown.append(self.container)

    monkeypatch.setattr(tqdm.auto, "tqdm", NotebookBar)
    monkeypatch.setattr(monitor, "QUIET_SECONDS", 0)
    work = monitor.Monitor(progress=True)
    with work.counting("search", 14):
        work.advance()
    (container,) = shown
    assert container.children[1].bar_style != "danger"
    assert container.comm is None


def test_a_part_of_the_work_tells_of_its_progress():
    told = []
    whole = monitor.Monitor(progress=lambda share, text: told.append(text))
    with whole.counting("train", None), (part := whole.for_a_part(None)).counting("train", 4, "experiment"):
        part.advance()
    assert told == ["Experiment 2 of 4"]
