import pytest

import milbench
from tests import reference


@pytest.mark.parametrize(("variant", "case"), reference.cases("abmil"))
def test_equals_the_authors_code(variant, case):
    output, _ = reference.check_step(reference.build("abmil", variant), variant, case)
    reference.check_scores(output, case)


def test_has_the_authors_size():
    model = milbench.create("abmil", in_dim=1024, task=milbench.Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 788_739
