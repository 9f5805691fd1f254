"""The cohorts that a trained model meets afterwards: external test cohorts, and the target of few-shot adaptation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from milbench.data.cohort import Cohort, Sample
from milbench.errors import InputError, count, some


def with_encoders_of(source: Cohort, other: Cohort, name: str) -> Cohort:
    """`other` with its features under the names of the source's, which they must match."""
    if len(source.encoders) == len(other.encoders) == 1:
        other = replace(other, encoders=dict(zip(source.encoders, other.encoders.values(), strict=True)))
    if absent := [encoder for encoder in source.encoders if encoder not in other.encoders]:
        raise InputError(f"{name} has no features called {some(absent)}. Name its folders as in data.features.")
    for encoder in source.encoders:
        if other.width(encoder) != source.width(encoder):
            raise InputError(
                f"The features of {name} have width {other.width(encoder)}, but the models are trained on "
                f"{encoder} of width {source.width(encoder)}."
            )
    return replace(other, encoders={encoder: other.encoders[encoder] for encoder in source.encoders})


def refuse_overlap(
    source: Cohort, seen: Sequence[int], other: Cohort, tested: Sequence[int], name: str, own_ids: bool
) -> None:
    def bags(cohort: Cohort, sample: Sample) -> list[str]:
        return [slides[slide].facts.features_digest for slides in cohort.encoders.values() for slide in sample.slides]

    known = [source.samples[index] for index in seen]
    patients = set() if own_ids else {sample.patient.casefold() for sample in known}
    known_bags = {bag for sample in known for bag in bags(source, sample)}
    samples = [other.samples[index] for index in tested]
    if shared := sorted({sample.patient for sample in samples if sample.patient.casefold() in patients}):
        raise InputError(
            f"{name} tests on {count(len(shared), 'patient')} seen in training: {some(shared)}. "
            "Remove them, or set own_ids: true if these are other people under the same ids."
        )
    if copies := [sample.id for sample in samples if known_bags.intersection(bags(other, sample))]:
        raise InputError(f"{name} tests on bags identical to ones seen in training: {some(copies)}.")


def draw_shots(cohort: Cohort, training: Sequence[int], shots: int, seed: Sequence[int]) -> list[int]:
    """As balanced by label as the training part allows. A smaller draw is part of a larger one."""
    taken: dict[int, int] = {}
    turns = {}
    for position in np.random.RandomState(seed).permutation(len(training)):
        label = cohort.samples[training[position]].outcome.label
        turns[training[position]] = taken[label] = taken.get(label, 0) + 1
    return sorted(sorted(turns, key=turns.__getitem__)[:shots])
