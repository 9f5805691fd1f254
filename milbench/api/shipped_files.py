"""The benchmark files that come with milbench, ready to be written into a user's folder."""

import re
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from milbench.errors import InputError, suggest

COMPANIONS = Path("benchmarks")  # as in the repository, so that their `../data` is the new file's `data`
FILE_NAME = re.compile(r"[\w./-]+\.(?:yaml|json|csv)\b")
COMMENT = re.compile("#.*")


class Shipped(NamedTuple):
    text: str
    companions: dict[Path, str]  # the files that it needs, by their places beside it

    @property
    def downloads(self) -> bool:
        return any(place.parent.name == "sources" for place in self.companions)


def shipped_folder() -> Path:
    return Path(str(files("milbench.shipped"))).resolve()


def shipped_names() -> list[str]:
    """A file without a name is only a part, which others extend."""
    home = shipped_folder()
    whole = [path for path in home.rglob("*.yaml") if re.search("(?m)^name:", path.read_text("utf-8"))]
    return sorted(path.relative_to(home).with_suffix("").as_posix() for path in whole)


def shipped(name: str) -> Shipped:
    """Its text is rewritten, not its values, so that the comments stay."""
    home, names = shipped_folder(), shipped_names()
    if (stem := name.casefold().removeprefix(f"{COMPANIONS}/").removesuffix(".yaml")) not in names:
        raise InputError(f"--from: milbench ships no benchmark '{name}'. {suggest(stem, names)}")
    file = home / f"{stem}.yaml"
    places = {path: COMPANIONS / path.relative_to(home) for path in _needed_by(file)}
    text = FILE_NAME.sub(
        lambda found: str(places.get((file.parent / found[0]).resolve(), found[0])), file.read_text("utf-8")
    )
    return Shipped(
        text.replace("root: ../data", "root: data"), {place: path.read_text("utf-8") for path, place in places.items()}
    )


def _needed_by(file: Path) -> set[Path]:
    named = FILE_NAME.findall(COMMENT.sub("", file.read_text("utf-8"))) if file.suffix == ".yaml" else []
    direct = {path for name in named if (path := (file.parent / name).resolve()).is_file()}
    return direct.union(*map(_needed_by, direct))
