"""Checks of the contract, on random bags."""

from collections.abc import Callable

import torch
from safetensors.torch import load, save
from torch import Tensor

from milbench.core import Aggregator, Bag, Outcome, Output, Task
from milbench.tasks import Classification, Grading, Survival

IN_DIM = 24
TASKS = (Classification(2), Grading(3), Survival(edges=(1, 2, 3)))

Maker = Callable[[Task], Aggregator]


class Breach(Exception):
    """The aggregator breaks the contract."""


class NotOffered(Exception):
    """An optional part is absent."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Breach(message)


def _bag(patches: int) -> Bag:
    cells = torch.arange(patches)
    return Bag(torch.randn(patches, IN_DIM), 256.0 * torch.stack([cells % 8, cells // 8], 1))


def _ready(make: Maker, task: Task) -> Aggregator:
    model = make(task)
    model.prepare([_bag(20) for _ in range(4)])
    model.train().start_epoch(9, 10)
    return model


def _backward(model: Aggregator, task: Task, bag: Bag, mixed: bool = False) -> None:
    model.train().zero_grad()
    with torch.autocast("cpu", enabled=mixed):
        terms = model.loss(model(bag), task.target(Outcome(1, 1.5)))
    require(isinstance(terms, dict) and terms, "`loss` must give a dict of named terms")
    for name, term in terms.items():
        require(term.numel() == 1 and term.isfinite(), f"the loss term '{name}' is not one finite number")
    torch.stack([term.float().reshape(()) for term in terms.values()]).sum().backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    require(any(gradient.any() for gradient in gradients.values()), "no weight gets a gradient")
    for name, gradient in gradients.items():
        require(gradient.isfinite().all(), f"the gradient of {name} is not finite on a bag of {len(bag.features)}")


@torch.no_grad()
def _evaluate(model: Aggregator, task: Task, bag: Bag, mixed: bool = False) -> Output:
    with torch.autocast("cpu", enabled=mixed):
        output = model.eval()(bag)
    require(isinstance(output, Output), f"`forward` must give an Output, not {type(output).__name__}")
    patches, shape = len(bag.features), list(output.logits.shape)
    require(shape == [task.out_dim], f"{task.name} needs logits of shape [{task.out_dim}], not {shape}")
    require(output.logits.isfinite().all(), f"the logits are not finite on a bag of {patches}")
    if output.scores is not None:
        require(output.scores.shape == (patches,), f"scores need shape [{patches}], not {list(output.scores.shape)}")
        require(output.scores.isfinite().all(), f"the scores are not finite on a bag of {patches}")
    if output.assignments is not None:
        sums = output.assignments.float().sum(-1)
        require(sums.shape == (patches,), "assignments need the shape [patches, clusters]")
        require((sums - 1).abs().max() < 0.02, "each row of assignments must sum to one")
    return output


def shapes(make: Maker) -> None:
    """Output shapes on all tasks"""
    for task in TASKS:
        model, bag = _ready(make, task), _bag(40)
        logits = _evaluate(model, task, bag).logits
        if (encoded := model.encode(bag)) is not None:
            require(
                torch.allclose(model.classify(encoded).logits, logits, atol=1e-5), "classify(encode) is not forward"
            )


def tiny_bags(make: Maker) -> None:
    """Bags of 1, 2 and 7 patches"""
    model = _ready(make, TASKS[0])
    for patches in (1, 2, 7):
        _evaluate(model, TASKS[0], _bag(patches))
        _backward(model, TASKS[0], _bag(patches))


def gradients(make: Maker) -> None:
    """Finite gradients on all tasks"""
    for task in TASKS:
        _backward(_ready(make, task), task, _bag(70))


def mixed_precision(make: Maker) -> None:
    """Runs in bfloat16, as on large bags"""
    model = _ready(make, TASKS[0])
    for patches in (2, 270):
        bag = _bag(patches)
        rounded = Bag(bag.features.bfloat16(), bag.coords)
        _backward(model, TASKS[0], rounded, mixed=True)
        _evaluate(model, TASKS[0], rounded, mixed=True)


def _state(model: Aggregator) -> dict[str, Tensor]:
    return {name: tensor.clone().contiguous() for name, tensor in model.state_dict().items()}


def save_and_load(make: Maker) -> None:
    """Save and load"""
    task, bag = TASKS[0], _bag(40)
    model, fresh = _ready(make, task), make(task)
    _backward(model, task, _bag(30))
    fresh.load_state_dict(load(save(_state(model))))
    require(
        _evaluate(fresh, task, bag).logits.equal(_evaluate(model, task, bag).logits),
        "a loaded model predicts differently: all that it needs must be in its state_dict",
    )


def evaluation(make: Maker) -> None:
    """Evaluation repeats, and changes no state"""
    task, bag = TASKS[0], _bag(40)
    model, features = _ready(make, task), bag.features.clone()
    _backward(model, task, _bag(30))
    state = _state(model)
    first = _evaluate(model, task, bag).logits
    require(bag.features.equal(features), "`forward` changes the bag's features")
    require(_evaluate(model, task, bag).logits.equal(first), "the same bag gives different logits")
    _evaluate(model, task, _bag(25))
    require(_evaluate(model, task, bag).logits.equal(first), "a prediction depends on the bags before it")
    for name, tensor in model.state_dict().items():
        require(tensor.equal(state[name]), f"evaluation changes {name}")


def adaptation(make: Maker) -> None:
    """Adapts to other classes, for few-shot runs"""
    model, task = _ready(make, TASKS[0]), TASKS[1]
    try:
        trainable = model.adapt(task)
    except NotImplementedError as error:
        raise NotOffered(str(error)) from None
    _evaluate(model, task, _bag(20))
    _backward(model, task, _bag(20))
    require(trainable and all(p.grad is not None for p in trainable), "`adapt` gives weights that get no gradient")
    make(task).load_state_dict(model.state_dict())


CHECKS = (shapes, tiny_bags, gradients, mixed_precision, save_and_load, evaluation, adaptation)
