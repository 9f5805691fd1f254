"""Messages and progress, on standard error. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow")


def track[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    if not items or not console.is_terminal:
        return items
    return progress.track(items, description, console=console, transient=True)
