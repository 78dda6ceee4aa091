"""Where a notebook's prose disagrees with what its cells show."""

import json
import re

from workbench.views.widget_stills import WIDGET

_GPU = re.compile(r"\b(?:[ABHV]\d00|L40S?|RTX \d{4})\b")
_SOURCE = re.compile(rf"(?:recorded|measured) on NVIDIA ({_GPU.pattern})")
_OTHERS_GPU = re.compile(r"recorded on (an unnamed GPU|the reporter\S+ GPU)")
_CLAIM_FOR_ALL = "The GPU results below were"
_HEADING = re.compile(r"^#+ .*", re.MULTILINE)
_PRESSED = re.compile(r"[Pp]ress(?:es)? \**(Try fixes|Capture order|To Python|[A-Z]\w+)")
_ASKED_FOR = re.compile(r"\b(investigate|sweep|diagnose|audit|invariance|pin)\b", re.IGNORECASE)
_EDITED = re.compile(r"\b(?:[Ss]et|[Cc]hange|[Ll]ower|[Rr]aise) `(\w+)`(?: (?:to \d+ )?and `(\w+)`)?")


def wrong_gpus(document):
    """A GPU in the prose is that of the next result, and the prose owns up to each change of GPU."""
    shown = [json.dumps(cell.get("outputs", [])) for cell in document.cells]
    sources = [_SOURCE.findall(outputs) for outputs in shown]
    every = [gpu for gpus in sources for gpu in gpus]
    faults, named = [], set(every[:1])
    for at, cell in enumerate(document.cells):
        later = [gpu for gpus in sources[at:] for gpu in gpus]
        gpus = set(_GPU.findall(cell.source)) if cell.cell_type == "markdown" else set()
        if gpus and not (gpus <= set(every) and set(later[:1]) <= gpus):
            faults.append(f"cell {at} names {sorted(gpus)} above a result from {later[:1]}")
        if _CLAIM_FOR_ALL in cell.source and len(covered := {*later, *_OTHERS_GPU.findall(" ".join(shown[at:]))}) > 1:
            faults.append(f"cell {at} names one GPU for results from {sorted(covered)}")
        named |= gpus
    return faults + [f"the prose does not say that some results are from {gpu}" for gpu in sorted(set(every) - named)]


def missing_controls(document):
    """The buttons and fields that the prose around a widget asks for, and that it lacks. The notebook has been run."""
    faults = []
    for at, cell in enumerate(document.cells):
        views = [output.data[WIDGET] for output in cell.get("outputs", []) if WIDGET in output.get("data", {})]
        labels = {label for view in views for label in _labels(document, view["model_id"])}
        if "run" not in labels:
            continue
        if "over = None" in cell.source:  # which the reader is told to fill in
            labels.add("sweep")
        text = _prose_around(document.cells, at)
        asked = [name.replace("_", " ") for names in _EDITED.findall(text) for name in names if name]
        text = re.sub(r"`.*?`", "", text)
        asked += _PRESSED.findall(text) + _ASKED_FOR.findall(text)
        faults += [f"the widget of cell {at} has no {name}" for name in asked if name.lower() not in labels]
    return faults


def _labels(document, model_id):
    (widgets,) = document.metadata.widgets.values()
    state = widgets["state"].get(model_id, {}).get("state", {})  # a closed progress bar has none
    yield state.get("description", "").lower()
    for child in state.get("children", []):
        yield from _labels(document, child.removeprefix("IPY_MODEL_"))


def _prose_around(cells, at):
    """Of the neighbouring cells, what is under the same heading."""
    before = "".join(cell.source for cell in cells[at - 1 : at] if cell.cell_type == "markdown")
    after = "".join(cell.source for cell in cells[at + 1 : at + 2] if cell.cell_type == "markdown")
    return f"{_HEADING.split(before)[-1]}\n{_HEADING.split(after)[0]}"
