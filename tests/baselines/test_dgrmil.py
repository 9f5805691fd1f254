import pytest
import torch

import milbench
from baselines.dgrmil import diversity_loss
from milbench import Bag, Classification, InputError, Survival, Target
from tests import reference

NO_RANDOMNESS = {"patch_dropout": 0, "attention_dropout": 0, "resample": 0, "shuffle": False}


def rename(name):
    return name.replace("norm_in", "attention.norm")


def small(task, **settings):
    return milbench.create("dgrmil", in_dim=12, task=task, **{"width": 32, "landmarks": 16} | settings)


def seen_patches(model, count):
    """The indices of the patches that reach the first layer."""
    seen = []
    with model.embed.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model(Bag(torch.arange(float(count))[:, None].expand(-1, 12)))
    return seen[0][:, 0].int().tolist()


@pytest.mark.parametrize(("variant", "case"), reference.cases("dgrmil"))
def test_equals_the_authors_code(variant, case):
    model = reference.build("dgrmil", variant, rename=rename, **NO_RANDOMNESS).train()
    model.start_epoch(case["epoch"] - 1, 200)
    _, terms = reference.check_step(model, variant, case, rename)
    assert terms.keys() == case["loss_terms"].keys()
    for name, term in case["loss_terms"].items():
        reference.assert_equal(terms[name], term if name == "bce" else 0.1 * term, name)
    reference.assert_equal(model.negative_centre[:4], case["negative_centre_head"])
    reference.assert_equal(model.positive_centre[:4], case["positive_centre_head"])
    with torch.no_grad():
        reference.check_scores(model.eval()(reference.bag(variant, case)), case)


def test_has_the_authors_size():
    model = milbench.create("dgrmil", in_dim=1024, task=Classification(2))
    assert sum(p.numel() for p in model.parameters()) == 4_211_218


@pytest.mark.parametrize(("count", "kept", "copies"), [(1, 1, 0), (9, 9, 0), (10, 9, 1), (47, 42, 4)])
def test_training_resamples_all_but_tiny_bags(count, kept, copies):
    seen = seen_patches(small(Classification(2)), count)
    assert len(seen) == kept + copies
    assert len(set(seen[:kept])) == len(set(seen)) == kept
    assert len(set(seen[kept:])) == copies


def test_training_shuffles_anew_at_each_step():
    model = small(Classification(2), resample=0)
    assert seen_patches(model, 30) != seen_patches(model, 30)


@pytest.mark.parametrize("setting", ["patch_dropout", "attention_dropout"])
def test_dropout_acts_in_training(setting):
    model, bag = small(Classification(2), **NO_RANDOMNESS | {setting: 0.4}), Bag(torch.randn(20, 12))
    first, second = model(bag), model(bag)
    assert not first.logits.equal(second.logits)
    assert first.extras["global_vectors"].equal(second.extras["global_vectors"])


def test_evaluation_shuffles_but_scores_in_input_order():
    model, features = small(Classification(2)).eval(), torch.randn(30, 12)
    unshuffled = small(Classification(2), shuffle=False).eval()
    unshuffled.load_state_dict(model.state_dict())
    order = seen_patches(model, 30)
    assert order != sorted(order) == list(range(30))
    actual, expected = model(Bag(features)), unshuffled(Bag(features[order]))
    assert actual.logits.equal(expected.logits)
    assert actual.scores[order].equal(expected.scores)


def test_evaluation_changes_no_state():
    model, bag = small(Classification(2)).eval(), Bag(torch.randn(30, 12))
    state, generator = {name: value.clone() for name, value in model.state_dict().items()}, torch.get_rng_state()
    model.loss(model(bag), Target(Classification(2), 1))
    assert torch.get_rng_state().equal(generator)
    torch.testing.assert_close(dict(model.state_dict()), state, atol=0, rtol=0)


@pytest.mark.parametrize(("event", "time_bin"), [(True, 0), (False, 3)])
def test_in_survival_the_event_picks_the_centre(event, time_bin):
    model, target = small(Survival()), Target(Survival(), time_bin, event)
    positive, negative = model.positive_centre.clone(), model.negative_centre.clone()
    output = model(Bag(torch.randn(20, 12)))
    assert model.loss(output, target)["task"] == target.loss(output.logits)
    assert model.positive_centre.equal(positive) != event
    assert model.negative_centre.equal(negative) == event


def test_auxiliary_terms_wait_for_a_share_of_the_epochs():
    model = small(Classification(2))
    output = model(Bag(torch.randn(20, 12)))
    for epoch, names in [(1, {"bce"}), (2, {"bce", "triplet", "diversity"})]:
        model.start_epoch(epoch, 40)
        assert model.loss(output, Target(Classification(2), 0)).keys() == names


def test_diversity_of_collinear_vectors_is_finite():
    vectors = torch.ones(5, 32, requires_grad=True)
    loss = diversity_loss(vectors)
    loss.backward()
    assert loss.isfinite() and vectors.grad.isfinite().all()


def test_needs_the_class_order_only_for_the_triplet_term():
    assert small(Classification(3)).needs_class_order
    assert not small(Classification(3), triplet_weight=0).needs_class_order
    assert not small(Survival()).needs_class_order


def test_adapts_the_classifier_and_the_global_vectors():
    model = small(Survival())
    centre = model.positive_centre.clone()
    moving = set(model.adapt(Classification(5)))
    assert moving == {*model.classifier.parameters(), model.global_vectors, model.token}
    assert model.needs_class_order and not model.positive_centre.equal(centre)
    assert model(Bag(torch.randn(7, 12))).logits.shape == (5,)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("global_vectors", 33),
        ("heads", 5),
        ("landmarks", 0),
        ("patch_dropout", 1),
        ("attention_dropout", -1),
        ("resample", 0.6),
        ("triplet_weight", -1),
        ("diversity_weight", -1),
        ("auxiliary_after", 9),
    ],
)
def test_refuses_impossible_settings(setting, value):
    with pytest.raises(InputError, match=setting):
        small(Classification(2), **{setting: value})
