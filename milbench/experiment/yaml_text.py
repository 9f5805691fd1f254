"""YAML without its traps: `no`, `007` and dates stay text, `1e-4` is a number, and a repeated key is an error."""

import re
from typing import Any, ClassVar

import yaml

from milbench.errors import InputError

MOST_BYTES = 2**20
MOST_LEVELS = 30
MOST_VALUES = 100_000  # once aliases are expanded


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    level = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self.level += 1
        if self.level > MOST_LEVELS:
            raise _too_deep(self.get_mark())
        node = super().compose_node(parent, index)
        self.level -= 1
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        """Walks the document as its aliases expand it, which also ends one that contains itself."""
        pending, values = [(node, 1)], 1
        while pending:
            item, level = pending.pop()
            children = item.value if isinstance(item, yaml.SequenceNode) else []
            if isinstance(item, yaml.MappingNode):
                _refuse_repeats(item)
                children = [child for pair in item.value for child in pair]
            values += len(children)
            if level > MOST_LEVELS:
                raise _too_deep(item.start_mark)
            if values > MOST_VALUES:
                raise yaml.MarkedYAMLError(problem=f"it expands to more than {MOST_VALUES:,} values")
            pending += [(child, level + 1) for child in children]
        return super().construct_document(node)


def _too_deep(mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=f"it is nested more than {MOST_LEVELS} deep", problem_mark=mark)


def _refuse_repeats(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value.casefold() in seen:
            raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
        seen.add(key.value.casefold())


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    if len(text) > MOST_BYTES:
        raise InputError(f"{origin} is too large for a benchmark file: it has more than {MOST_BYTES:,} bytes.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not UTF-8 text.") from error
    except (ValueError, LookupError, AttributeError) as error:  # a value that its tag cannot take, as in !!int x
        raise InputError(f"{origin}: not valid YAML: {error!s:.100}.") from error


def quoted(text: str) -> str:
    """One line that reads back as exactly this text."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=MOST_BYTES).removesuffix("\n")
