"""Faults of feature files. One cause gets one message, however many files share it."""

from pathlib import Path

from milbench.errors import InputError, Problems, count, some

LISTED_FILES = 30


class FileFault(InputError):
    def __init__(self, path: Path, cause: str, detail: str = "", advice: str = "") -> None:
        super().__init__(f"{path} {cause}{detail}. {advice}".strip())
        self.path, self.cause, self.detail, self.advice = path, cause, detail, advice


def report_faults(faults: list[FileFault], problems: Problems) -> None:
    by_cause: dict[str, list[FileFault]] = {}
    for fault in faults:
        by_cause.setdefault(fault.cause, []).append(fault)
    for first, *others in by_cause.values():
        names = some((fault.path.name for fault in others), LISTED_FILES if len(others) <= LISTED_FILES else 5)
        problems.add(f"{first} The same goes for {count(len(others), 'more file')}: {names}." if others else str(first))
