"""What `init` cannot know comes from an option, or else from asking."""

from collections.abc import Callable, Sequence

from milbench.console import say
from milbench.data.tables import column_key
from milbench.errors import InputError, Problems, some, suggest

Ask = Callable[[str], str]


class Questions:
    """Gathers those left open, so that a script learns of all its missing options in one go."""

    def __init__(self, ask: Ask | None) -> None:
        self.ask = ask
        self.open = Problems()

    def answer(self, question: str, option: str) -> str:
        """Empty if there is none."""
        try:
            answer = self.ask(f"{question} ").strip() if self.ask else ""
        except EOFError:
            answer, self.ask = "", None
        if not answer:
            self.open.add(f"{question} Answer with {option}.")
        return answer

    def choose(self, given: str | None, question: str, option: str, choices: Sequence[str]) -> str:
        """A mistyped answer is asked for again; a mistyped option is an error."""
        while answer := given or self.answer(f"{question} ({some(choices, 25)})", option):
            same = [choice for choice in choices if column_key(choice) == column_key(answer)]
            if same:
                return answer if answer in same else same[0]
            if given:
                raise InputError(f"{option} cannot be '{given}'. {suggest(given, choices)}")
            say(suggest(answer, choices))
        return ""
