from collections.abc import Sequence

import pytest
import torch

import milbench
from baselines import gaussian_mixture
from baselines.kmeans import sample_patches
from milbench import Bag, Classification, InputError, Survival, Target
from tests import reference

KEYS = ("prototypes", "em_steps", "tau", "prior_variance", "head")
VARIANTS = reference.variants("panther")
HEADS = pytest.mark.parametrize("head", ["linear", "mlp"])


def create(in_dim=8, classes=3, **settings):
    return milbench.create("panther", in_dim=in_dim, task=Classification(classes), **settings)


def check_mixture(model, variant, case, output):
    encoded = model.encode(reference.bag(variant, case))
    reference.check_scores(output, case)
    assert output.assignments.argmax(1)[:8].tolist() == case["patch_clusters_head"]
    reference.assert_equal(output.assignments.sum(1), [1.0] * case["patches"])
    reference.assert_equal(encoded[:16], case["mixture_weights"])
    reference.assert_equal(encoded.norm(), case["embedding_norm"])
    reference.assert_equal(model.classify(encoded).logits, case["logits"])


class LazyBags(Sequence):
    def __init__(self, features):
        self.features, self.reads = features, []

    def __len__(self):
        return len(self.features)

    def __getitem__(self, index):
        bag = Bag(self.features[index])
        self.reads.append(index)
        return bag


@pytest.mark.parametrize("chunk", [gaussian_mixture.CPU_CHUNK, 48 * 30])
@pytest.mark.parametrize(("variant", "case"), reference.cases("panther", skip=("survival_nll", "survival_cox")))
def test_equals_the_authors_code(variant, case, chunk, monkeypatch):
    monkeypatch.setattr(gaussian_mixture, "CPU_CHUNK", chunk)
    model = reference.build("panther", variant, KEYS)
    output, _ = reference.check_step(model, variant, case)
    check_mixture(model, variant, case, output)


@pytest.mark.parametrize("case", VARIANTS["survival_nll"]["cases"])
def test_survival_equals_the_authors_code_but_for_their_discount_on_censored_bags(case):
    variant, task = VARIANTS["survival_nll"], Survival()
    model = reference.load_weights(milbench.create("panther", in_dim=48, task=task), variant).eval()
    output = model(reference.bag(variant, case))
    terms = model.loss(output, Target(task, case["label"], event=not case["censored"]))
    loss = sum(terms.values()) * (1 - variant["settings"]["nll_alpha"] * case["censored"])
    loss.backward()
    reference.assert_equal(output.logits, case["logits"])
    reference.assert_equal(task.predict(output.logits), [case["risk"]])
    reference.assert_equal(loss, case["loss"])
    reference.assert_gradient_norms(model, case["grad_norms"])
    check_mixture(model, variant, case, output)


@pytest.mark.parametrize(("head", "size"), [("linear", 65_568), ("mlp", 4_202_496)])
def test_has_the_authors_size(head, size):
    model = create(1024, 2, head=head)
    assert sum(p.numel() for p in model.parameters()) == size
    assert sum(b.numel() for b in model.buffers()) == 16_384


def test_the_prototypes_layers_start_like_linear_layers():
    for weight in create(12, head="mlp").proto_mlp.parameters():
        assert weight.abs().max().item() == pytest.approx(25**-0.5, rel=0.01)


def test_prepare_finds_the_clusters_in_one_pass_and_leaves_the_bags_alone():
    centres = 10 * torch.eye(3, 8)
    # Sorted by cluster, so that the first patches of each bag would show only one.
    features = [centres.repeat_interleave(50, 0) + 0.1 * torch.randn(150, 8) for _ in range(4)]
    bags = LazyBags([rows.clone() for rows in features])
    model = create(prototypes=3, patches_per_prototype=40)
    model.prepare(bags)
    assert torch.cdist(centres, model.prototypes).amin(1).max() < 0.15
    assert bags.reads == [0, 1, 2, 3]
    assert all(map(torch.equal, bags.features, features, strict=True))


def test_the_seed_decides_the_prototypes():
    bags = [Bag(torch.randn(200, 8)) for _ in range(5)]

    def prototypes(seed):
        model = create(patches_per_prototype=40)
        torch.manual_seed(seed)
        model.prepare(bags)
        return model.prototypes

    assert torch.equal(prototypes(1), prototypes(1))
    assert not torch.equal(prototypes(1), prototypes(2))


def test_no_bag_gives_more_than_its_share_or_a_patch_twice():
    bags = [Bag(torch.arange(size)[:, None] + 1000.0 * index) for index, size in enumerate([900, 3, 40])]
    pool = sample_patches(bags, 1, 29)
    assert (pool[:, 0] // 1000).long().bincount().tolist() == [10, 3, 10]
    assert len(pool.unique()) == len(pool)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize(("distinct", "copies"), [(1, 1), (5, 1), (16, 1), (1, 40), (3, 20)])
def test_prepare_works_with_few_patches(distinct, copies):
    patches = torch.randn(distinct, 8)
    bag, model = Bag(patches.repeat(copies, 1)), create()
    model.prepare([bag])
    assert (patches[:, None] - model.prototypes).norm(dim=2).amin(1).max() < 1e-5
    assert model(bag).logits.isfinite().all()


def test_prepare_refuses_no_bags():
    with pytest.raises(ValueError, match="training bag"):
        create().prepare([])


@HEADS
def test_a_saved_state_holds_the_prototypes(head):
    bag, model, fresh = Bag(torch.randn(60, 8)), create(head=head).eval(), create(head=head).eval()
    model.prepare([bag])
    assert all(tensor.is_contiguous() for tensor in model.state_dict().values())
    fresh.load_state_dict(model.state_dict())
    assert torch.equal(fresh(bag).logits, model(bag).logits)


def test_an_unused_component_falls_back_to_its_prior():
    model = create(prototypes=2)
    model.prototypes[1] = 50
    weights, means, variances = model.encode(Bag(torch.randn(10, 8))).split([2, 16, 16])
    assert weights[1].item() == pytest.approx(0.001 / 10.002)
    torch.testing.assert_close(means[8:], model.prototypes[1])
    torch.testing.assert_close(variances[8:], torch.full([8], 0.1))


@pytest.mark.parametrize("em_steps", [1, 3])
def test_variances_stay_positive_for_identical_patches_far_from_zero(em_steps):
    bag, model = Bag(torch.full([5000, 8], 100.1)), create(em_steps=em_steps)
    model.prototypes += 100
    assert (model.encode(bag)[-16 * 8 :] > 0).all()


@HEADS
@pytest.mark.parametrize("patches", [1, 2, 7])
@pytest.mark.parametrize("training", [True, False])
def test_tiny_bags_give_finite_gradients(head, patches, training):
    model = create(head=head, em_steps=2).train(training)
    Target(Classification(3), 1).loss(model(Bag(torch.randn(patches, 8))).logits).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


@HEADS
def test_autocast_changes_nothing(head):
    model, features = create(head=head).eval(), torch.randn(50, 8).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(Bag(features))
    full = model(Bag(features.float()))
    assert torch.equal(mixed.logits, full.logits)
    assert torch.equal(mixed.assignments, full.assignments)


@HEADS
def test_only_the_mlp_head_in_training_is_random(head):
    model, bag = create(head=head), Bag(torch.randn(20, 8, dtype=torch.float64))
    before = bag.features.clone()
    assert torch.equal(model(bag).logits, model(bag).logits) == (head == "linear")
    state = torch.get_rng_state()
    assert torch.equal(model.eval()(bag).logits, model(bag).logits)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(bag.features, before)


@HEADS
def test_adapt_renews_only_the_classifier(head):
    model, bag = create(head=head).eval(), Bag(torch.randn(20, 8))
    before = model(bag).embedding
    (trained,) = model.adapt(Classification(5))
    assert trained is model.classifier.weight
    assert model(bag).logits.shape == (5,)
    assert torch.equal(model(bag).embedding, before)


@pytest.mark.parametrize(
    "setting", ["prototypes", "patches_per_prototype", "em_steps", "tau", "prior_variance", "head_width"]
)
def test_refuses_a_setting_of_zero(setting):
    with pytest.raises(InputError, match=f"{setting} must be above 0"):
        create(**{setting: 0})
