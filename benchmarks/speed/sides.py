"""The two sides of a timed step. Each lives in a process of its own, and is told when to take its turn."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

import milbench
from benchmarks.speed.common import WIDTH, Options, simulated_bag
from milbench.core import Outcome
from milbench.core.recipe import Precision
from milbench.data.dataset import BagDataset
from milbench.data.store import StoredSlide
from milbench.training.feed import Feed
from milbench.training.runtime import isolated
from milbench.training.step import Stepper

TASK = milbench.Classification(2)
_until_exit = ExitStack()
_bag = lru_cache(4)(simulated_bag)


class Bags(NamedTuple):
    """The first `sizes` patches of a simulated bag of `most`."""

    most: int
    sizes: list[int]

    def load(self) -> list[Tensor]:
        return [_bag(self.most)[:size] for size in self.sizes]


class Times(NamedTuple):
    training: list[float]
    evaluation: list[float]


class Ours:
    def __init__(self, method: str, precision: Precision, device: str) -> None:
        self.model = milbench.create(method, in_dim=WIDTH, task=TASK).to(device)
        self.precision, self.device = precision, device
        self.stepper = Stepper(self.feed(torch.zeros(1, WIDTH)), [], self.model.recipe(TASK))

    def feed(self, bag: Tensor) -> Feed:
        return Feed(self.model, BagDataset([[StoredSlide(bag, None)]], self.device), self.precision)

    def train(self, feed: Feed, label: int) -> None:
        self.stepper.feed, self.stepper.targets = feed, [TASK.target(Outcome(label))]
        self.stepper.update([0], self.stepper.recipe.lr)


def start(options: Options, ours: bool) -> None:
    torch.set_num_threads(options.threads)
    if ours:
        _until_exit.enter_context(isolated(0, options.threads, options.device))


def seconds(action: Callable[..., object], device: str, *arguments: object) -> float:
    torch.get_device_module(device).synchronize()
    begun = time.perf_counter()
    action(*arguments)
    torch.get_device_module(device).synchronize()
    return time.perf_counter() - begun


@lru_cache(2)
def _ours(method: str, precision: Precision, device: str) -> Ours:
    return Ours(method, precision, device)


@lru_cache(1)
def _peer(method: str, device: str) -> Any:
    from benchmarks.speed.peers import Peer  # only the peer's process imports its libraries

    return Peer(method, device)


def our_turn(method: str, device: str, bags: Bags, precision: Precision) -> Times:
    ours = _ours(method, precision, device)
    feeds = [ours.feed(bag) for bag in bags.load()]

    def again(feed: Feed) -> Feed:
        """A frozen stage, which a trial runs once for each bag, is counted in every step."""
        return Feed(ours.model, feed.bags, precision) if feed.encoded else feed

    ours.model.train()
    return Times(
        [seconds(lambda feed, n: ours.train(again(feed), n % 2), device, feed, n) for n, feed in enumerate(feeds)],
        [seconds(lambda feed: again(feed).logits(), device, feed) for feed in feeds],
    )


def peer_turn(method: str, device: str, bags: Bags) -> Times:
    peer, loaded = _peer(method, device), [bag.to(device) for bag in bags.load()]
    peer.model.train()
    training = [seconds(peer.train, device, bag, n % 2) for n, bag in enumerate(loaded)]
    peer.model.eval()
    return Times(training, [seconds(peer.score, device, bag) for bag in loaded])


def peer_source(method: str, device: str) -> str:
    return _peer(method, device).source
