"""Reads and presses a widget as its user would, without a browser."""

import threading

import ipywidgets as w
from bs4 import BeautifulSoup


def parts(widget):
    if widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from parts(child)


def text_of(widget):
    texts = (part.value for part in parts(widget) if isinstance(part, w.HTML | w.Label))
    return BeautifulSoup("\n".join(texts), "html.parser").text


def labelled(widget, label):
    (found,) = (part for part in parts(widget) if getattr(part, "description", None) == label and _is_input(part))
    return found


def press(widget, label):
    (button,) = (part for part in parts(widget) if isinstance(part, w.Button) and part.description == label)
    assert not button.disabled
    button.click()


def _is_input(part):
    return isinstance(part, w.ValueWidget)


class Gated:
    """A function whose call number `at` waits until the test lets it go on."""

    def __init__(self, at):
        self.calls, self._at = 0, at
        self.reached, self.go_on = threading.Event(), threading.Event()

    def __call__(self):
        if self.calls == self._at:
            self.reached.set()
            assert self.go_on.wait(60)
        self.calls += 1
        return float(self.calls)


def line_of(bench):
    """The code under the newest result's card."""
    lines = (part.value for part in parts(bench) if "wb-code" in part._dom_classes)
    return BeautifulSoup(list(lines)[-1], "html.parser").pre.text
