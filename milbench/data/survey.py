"""What each feature file holds, remembered between runs so that an unchanged file is not read again."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from milbench import cache
from milbench.console import track
from milbench.data.feature_folder import SlideFiles
from milbench.data.feature_readers import Slide, read_slide
from milbench.data.file_faults import LISTED_FILES, FileFault, report_faults
from milbench.errors import Problems, some

INDEX_VERSION = 3


class SlideFacts(NamedTuple):
    patches: int
    width: int
    features_digest: str
    coords_digest: str  # empty without coordinates
    simulated: bool

    @property
    def content(self) -> str:
        return self.features_digest + self.coords_digest


class SurveyedSlide(NamedTuple):
    files: SlideFiles
    facts: SlideFacts


OnRead = Callable[[SlideFacts, Slide], None]


def facts_of(slide: Slide) -> SlideFacts:
    features = hashlib.sha256(slide.features.data).hexdigest()[:32]
    coords = "" if slide.coords is None else hashlib.sha256(slide.coords.data).hexdigest()[:16]
    return SlideFacts(len(slide.features), slide.features.shape[1], features, coords, slide.simulated)


def survey(
    folder: Path, slides: Sequence[SlideFiles], problems: Problems, on_read: OnRead | None = None
) -> dict[SlideFiles, SlideFacts]:
    """The facts of every sound file. `on_read` sees the arrays of those that had to be read."""
    index_key = [INDEX_VERSION, str(folder.resolve())]
    index: dict[str, Any] = cache.recall("index", index_key) or {}

    def key(files: SlideFiles) -> str:
        """The same by whatever path the folder is reached."""
        return str(files.features).removeprefix(f"{folder}{os.sep}")

    found, unread, faults = {}, [], []
    for files in slides:
        try:
            stamp, remembered = cache.stamp(filter(None, (files.features, files.companion))), index.get(key(files))
        except OSError as error:
            faults.append(FileFault(Path(error.filename), f"cannot be opened: {error.strerror}"))
            continue
        if remembered and remembered[0] == stamp:
            found[files] = SlideFacts(*remembered[1])
        else:
            unread.append((files, stamp))
    for files, stamp in track(unread, "Reading features"):
        try:
            slide = read_slide(files)
        except FileFault as fault:
            faults.append(FileFault(fault.path, fault.cause, fault.detail, fault.advice))  # without the frames' arrays
            continue
        found[files] = facts_of(slide)
        index[key(files)] = [stamp, found[files]]
        if on_read:
            on_read(found[files], slide)
    if unread:
        cache.remember("index", index_key, index)
    report_faults(faults, problems)
    _check_shapes(folder, found, problems)
    return found


def _check_shapes(folder: Path, found: dict[SlideFiles, SlideFacts], problems: Problems) -> None:
    widths = Counter(facts.width for facts in found.values())
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        odd = [f"{files.features.name} ({facts.width})" for files, facts in found.items() if facts.width != usual]
        problems.add(f"Most features in {folder} have width {usual}, but not those of {some(odd, LISTED_FILES)}.")
    if len(found) > 1 and all(facts.patches == 1 for facts in found.values()):
        problems.add(f"Every file in {folder} has a single row: these are slide-level embeddings, not bags of patches.")
