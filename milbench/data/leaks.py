"""A patient, or an identical bag, on both sides of a split."""

from typing import NamedTuple

from milbench.data.cohort import Cohort
from milbench.errors import some

PART_NAMES = {"train": "training", "val": "validation", "test": "test"}
# Of two parts that overlap, the first gives way.
PAIRS = (("train", "test"), ("val", "test"), ("train", "val"))


class Leak(NamedTuple):
    source: str
    held_out: str
    culprits: set[int]  # samples of the source part
    exposed: set[int]  # samples of the held-out part
    description: str


def find_leaks(cohort: Cohort, parts: dict[str, list[int]]) -> list[Leak]:
    leaks = []
    for source, held_out in PAIRS:
        by_patient: dict[str, list[int]] = {}
        for index in parts[source]:
            by_patient.setdefault(cohort.samples[index].patient, []).append(index)
        in_source = set(parts[source])
        culprits: set[int] = set()
        exposed: set[int] = set()
        patients, copies = [], []
        for position in parts[held_out]:
            sample = cohort.samples[position]
            twins = sorted(in_source.intersection(cohort.copies.get(position, ())))
            culprits.update(twins, by_patient.get(sample.patient, []))
            if twins or sample.patient in by_patient:
                exposed.add(position)
            if sample.patient in by_patient:
                patients.append(sample.patient)
            elif twins:
                copies.append(f"{sample.id} = {cohort.samples[twins[0]].id}")
        if culprits:
            whole = f"of the {len(parts[held_out])} {PART_NAMES[held_out]} {cohort.unit}s"
            description = "; ".join(
                f"{len(found)} {whole} have {what} in the {PART_NAMES[source]} part ({some(sorted(set(found)), 2)})"
                for what, found in (("their patient", patients), ("an identical bag", copies))
                if found
            )
            leaks.append(Leak(source, held_out, culprits, exposed, description))
    return leaks
