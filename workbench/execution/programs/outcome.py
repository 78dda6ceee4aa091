"""What one run of a program gave, in the form that experiments compare."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.core.digest import short_hash
from workbench.core.leaf import Leaf
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.programs.program_output import LabelledTiming
from workbench.formats import printed_numbers

WORDING, WORDS = "its text around the numbers", "its words in any order"
NUMBERS, TEXTS = "its numbers", "its texts"
_MOST_CHARACTERS = 4 << 20


@dataclass(eq=False)
class ProgramOutcome(Outcome):
    """Its leaves have the texts taken apart, so that a small change is told from a large one."""

    output: Any = None
    """As `repeat` gets it."""
    paths_of_bytes: set[str] = field(default_factory=set)
    """Those of the files whose values are not known."""
    parts: dict[str, str] = field(default_factory=dict)
    """For each stream and file, its text as it was compared, or else its digest."""
    timings: dict[LabelledTiming, list[str]] = field(default_factory=dict)
    """The first values of those that were left out."""

    @classmethod
    def of_a_run(cls, command: Command, meanwhile: Callable[[], None]) -> ProgramOutcome:
        output, reader = command.run(meanwhile), command.reader
        texts = reader.latest_texts
        outcome = cls.of(_with_facets(reader.latest_values, texts))
        outcome.output, outcome.paths_of_bytes = output, reader.as_bytes
        outcome.parts = {label: texts.get(label) or digest for label, digest in reader.latest_digests.items()}
        outcome.timings = reader.latest_timings
        outcome.seconds, outcome.has_output = command.latest_seconds or 0.0, command.has_output
        outcome.notes, outcome.inconclusive = command.notes, command.inconclusive
        if (failure := command.history.first_failure) is not None:
            outcome.failure = failure.last_line
        return outcome

    def share_values_of(self, equal: Outcome) -> None:
        super().share_values_of(equal)
        if isinstance(equal, ProgramOutcome):
            self.output, self.parts = equal.output, equal.parts

    def leaves_to_measure(self) -> list[Leaf]:
        """Like text, a file's bytes are equal or not, and have no distance."""
        plain = Outcome.of(self.output, may_merge=False)
        return [
            Leaf.of_text(path, str(plain.digests[path]), is_string=False) if path in self.paths_of_bytes else leaf
            for path, leaf in plain.leaves.items()
        ]


def _with_facets(values: Mapping[str, Any], texts: Mapping[str, str]) -> dict[str, Any]:
    """`texts` has the text behind each value that is the hash of one, or its numbers."""
    facets = {label: value for label, value in values.items() if label not in texts}
    numbers = {label: values[label] for label in texts if not isinstance(values[label], str)}
    text = "\n".join(texts[label] for label in texts if label not in numbers)
    if len(text) > _MOST_CHARACTERS:
        return dict(values)
    numbers[""] = printed_numbers.as_output(printed_numbers.NUMBER.findall(text), "float64")
    words = {WORDING: printed_numbers.NUMBER.sub("0", text), WORDS: " ".join(sorted(text.split()))}
    hashes = {name: short_hash(each.encode(errors="surrogateescape")).hex() for name, each in words.items()}
    whole = [values[label] for label in texts if label not in numbers]
    return facets | hashes | {NUMBERS: numbers, TEXTS: " ".join(whole)}
