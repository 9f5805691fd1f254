"""A training step with the optimiser, and an evaluation, against each method's peer."""

import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from statistics import median

import milbench
from benchmarks.speed import sides
from benchmarks.speed.common import WIDTH, Options, fresh_process, table
from milbench.core.recipe import Precision
from milbench.registry.lookup import installed
from milbench.training.runtime import choose_precision, has_bfloat16

SIZES = (42, 500, 4000, 12_000)
FEWEST_ROUNDS = 3  # the median then leaves out the first, which warms up
SECONDS_PER_CELL = 1.2
PATCHES_PER_TURN = 300  # small bags take several steps a turn, so that they find the caches as a trial does

Medians = dict[str, dict[str, float]]  # by phase, then by "peer", "float32" or "default"


def all_methods() -> list[str]:
    return sorted(point.name for point in installed() if point.dist and point.dist.name == "milbench")


def default_precision(method: str, patches: int, device: str) -> Precision:
    asked = milbench.create(method, in_dim=WIDTH, task=sides.TASK).recipe(sides.TASK).precision
    return choose_precision(asked, has_bfloat16(device), [patches])


def measure(method: str, patches: int, options: Options, ours: Executor, peer: Executor) -> Medians:
    default, device = default_precision(method, patches, options.device), options.device
    fewest, most = round(patches * (1 - options.spread)), round(patches * (1 + options.spread))
    rng = random.Random(0)
    turns: dict[str, list[sides.Times]] = defaultdict(list)
    end = time.perf_counter() + SECONDS_PER_CELL * options.scale
    while len(turns["peer"]) < FEWEST_ROUNDS or time.perf_counter() < end:
        bags = sides.Bags(most, [rng.randint(fewest, most) for _ in range(max(PATCHES_PER_TURN // patches, 1))])
        turns["peer"].append(peer.submit(sides.peer_turn, method, device, bags).result())
        for precision in {"float32", default}:
            turns[precision].append(ours.submit(sides.our_turn, method, device, bags, precision).result())
    turns["default"] = turns[default]
    return {
        phase: {side: median(t for turn in times for t in getattr(turn, phase)) for side, times in turns.items()}
        for phase in sides.Times._fields
    }


def _cell(times: dict[str, float]) -> str:
    default, full = (times["peer"] / times[side] for side in ("default", "float32"))
    return f"**{default:.1f}** / {full:.1f} ({1000 * times['default']:,.1f})"


def run(options: Options) -> Iterator[str]:
    sizes, rows = options.sizes or SIZES, defaultdict(list)
    with fresh_process() as ours, fresh_process() as peer:
        for started in [pool.submit(sides.start, options, pool is ours) for pool in (ours, peer)]:
            started.result()
        for method in options.methods or all_methods():
            source = peer.submit(sides.peer_source, method, options.device).result()
            cells = [measure(method, patches, options, ours, peer) for patches in sizes]
            for phase in sides.Times._fields:
                rows[phase].append([method, source, *(_cell(cell[phase]) for cell in cells)])
            print(*rows["training"][-1], sep="  ", file=sys.stderr)
    header = ["Method", "Peer", *(f"{size:,}" + f" ± {options.spread:.0%}" * bool(options.spread) for size in sizes)]
    legend = "by patches: the peer's time over ours in **default precision** / in float32 (our default's milliseconds)."
    yield table(f"Training step, {legend}", header, rows["training"])
    yield table(f"Evaluation, {legend}", header, rows["evaluation"])
