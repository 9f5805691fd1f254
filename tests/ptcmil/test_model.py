import pytest
import torch

import milbench
from milbench import Bag, Classification, Target
from tests import reference

TASK = Classification(3)


def rename(name):
    return name.replace("global.", "global_layer.").replace("local.", "local_layer.")


def check(model, variant, case):
    output, _ = reference.check_step(model, variant, case, rename)
    reference.assert_equal(output.extras["regulariser"], case["regulariser"])
    clusters = output.assignments.argmax(1)
    assert clusters[:8].tolist() == case["clusters_head"]
    assert clusters.bincount(minlength=variant["settings"]["clusters"]).tolist() == case["cluster_sizes"]


def small(**settings):
    return milbench.create("ptcmil", in_dim=8, task=TASK, width=40, landmarks=16, dropout=0, **settings).double()


def bag(patches=30):
    return Bag(torch.randn(patches, 8).double())


@pytest.mark.parametrize(("variant", "case"), reference.cases("ptcmil", skip=["moving_average"]))
def test_equals_the_authors_code(variant, case):
    check(reference.build("ptcmil", variant, ["clusters"], rename), variant, case)


def test_moving_average_equals_the_authors_code_and_ends_with_the_epoch():
    variant = reference.variants("ptcmil")["moving_average"]
    model = reference.build("ptcmil", variant, rename=rename, dropout=0).train()
    for case in variant["cases"]:
        check(model, variant, case)
    check(model.eval(), variant, variant["cases"][0])
    model.start_epoch(1, 2)
    check(model.train(), variant, variant["cases"][0])


def test_has_the_authors_size_and_orthonormal_prompts():
    model = milbench.create("ptcmil", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 1_568_589
    torch.testing.assert_close(model.prompts @ model.prompts.T, torch.eye(5))


@pytest.mark.parametrize("patches", [1, 2, 30])
def test_scores_average_one_within_each_cluster(patches):
    output = small().eval()(bag(patches))
    clusters = output.assignments.argmax(1)
    for cluster in clusters.unique():
        assert output.scores[clusters == cluster].mean().item() == pytest.approx(1)


def test_scores_are_the_merge_weights_in_input_order():
    model, seen = small().eval(), []
    model.merge.score.register_forward_hook(lambda _, __, scores: seen.append(scores[:, 0]))
    output = model(bag())
    clusters = output.assignments.argmax(1)
    sizes = clusters.unique(return_counts=True)[1]
    for cluster, scores in zip(clusters.unique(), seen[0].split((sizes + 1).tolist()), strict=True):
        torch.testing.assert_close(output.scores[clusters == cluster], scores[1:].softmax(0) * (len(scores) - 1))


@pytest.mark.parametrize(
    "switch",
    [
        {"clustering": False},
        {"merging": False},
        {"pooling": "prototypes"},
        {"pooling": "class_token"},
        {"assignment": "paper"},
        {"heads": 2},
    ],
    ids=str,
)
def test_each_ablation_trains_all_of_its_weights(switch):
    model = small(**switch)
    sum(model.loss(model(bag()), Target(TASK, 1)).values()).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []
    assert model.eval()(bag()).scores.shape == (30,)


def test_both_pools_the_class_token_with_five_prototypes():
    full, slide = small().eval(), bag()
    pooled = {}
    for pooling in ("prototypes", "class_token"):
        part = small(pooling=pooling).eval()
        assert not part.load_state_dict(full.state_dict(), strict=False).missing_keys
        pooled[pooling] = part(slide).embedding
    torch.testing.assert_close(full(slide).embedding, (pooled["class_token"] + 5 * pooled["prototypes"]) / 6)


def test_the_papers_assignment_follows_its_equation_and_unmerged_prompts_are_the_prototypes():
    model, slide = small(assignment="paper", merging=False, pooling="prototypes").eval(), bag()
    tokens = torch.cat([model.class_token[None], model.prompts, model.embed(slide.features).relu()])
    tokens = tokens + model.global_layer(tokens)
    prompts = tokens[1:6] / tokens[1:6].norm(dim=1, keepdim=True)
    output = model(slide)
    torch.testing.assert_close(output.assignments, (tokens[6:] @ prompts.T).softmax(1))
    torch.testing.assert_close(output.embedding, prompts.mean(0))


def test_without_clustering_it_is_a_two_layer_transformer():
    model, slide = small(clustering=False).eval(), bag()
    tokens = torch.cat([model.class_token[None], model.embed(slide.features).relu()])
    for layer in (model.global_layer, model.local_layer):
        assert layer.heads == 8
        tokens = tokens + layer(tokens)
    torch.testing.assert_close(model(slide).logits, model.classifier(model.class_norm(tokens[0])))


def test_after_adapt_the_prompts_learn_at_every_step():
    model = small()
    assert any(p is model.prompts for p in model.adapt(Classification(2)))
    for _ in range(3):
        model.zero_grad()
        model(bag()).logits[1].backward()
        assert model.prompts.grad.norm() > 0
