"""The logits of the single most telling patch."""

from typing import Literal

import torch
from torch import Tensor

from baselines.patch_classifier import PatchClassifier
from milbench import Bag, Output, Task, register
from milbench.nn import full_precision, widen


@register("max", paper="as in CLAM and the PTCMIL release")
class MaxPooling(PatchClassifier):
    def __init__(
        self,
        in_dim: int,
        task: Task,
        embed_dim: int = 384,
        select: Literal["auto", "class_1", "any_class"] = "auto",
    ) -> None:
        super().__init__(in_dim, task, embed_dim)
        self.select = select
        self.needs_class_order = self._singles_out_class_1()

    def forward(self, bag: Bag) -> Output:
        # Only the chosen patch gets a gradient, so only its pass is recorded.
        with torch.no_grad():
            patches = self.embed(bag.features).relu_()
            # In bfloat16, many patches would tie.
            with full_precision(patches):
                patch_logits = self.classifier(widen(patches))
            chosen = self._rank(patch_logits).argmax(0, keepdim=True)
        pooled = self.embed(bag.features[chosen]).relu_()[0]
        output = Output(self.classifier(pooled), embedding=pooled)
        if not self.training:
            output.scores = self.task.evidence(patch_logits, output.logits)
        return output

    def _singles_out_class_1(self) -> bool:
        return self.select == "class_1" or (self.select == "auto" and self.task.out_dim == 2)

    def _rank(self, logits: Tensor) -> Tensor:
        if self.task.time_to_event:
            return self.task.predict(logits)[:, 0]
        # Log-odds keep confident patches apart, where probabilities would all round to 1.
        if self._singles_out_class_1():
            return logits[:, 1] - torch.cat([logits[:, :1], logits[:, 2:]], 1).logsumexp(1)
        ordered = logits.sort(1).values
        return ordered[:, -1] - ordered[:, :-1].logsumexp(1)
