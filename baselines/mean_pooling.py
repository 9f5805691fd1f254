"""The mean of the patches' logits."""

from baselines.patch_classifier import PatchClassifier
from milbench import Bag, Output, register
from milbench.nn import widen


@register("mean", paper="as in the PTCMIL release")
class MeanPooling(PatchClassifier):
    def forward(self, bag: Bag) -> Output:
        patches = self.embed(bag.features).relu_()
        # The classifier is linear, so it can follow the mean.
        pooled = patches.mean(0)
        output = Output(self.classifier(pooled), embedding=pooled)
        if not self.training:
            output.scores = self.task.evidence(widen(self.classifier(patches)), output.logits)
        return output
