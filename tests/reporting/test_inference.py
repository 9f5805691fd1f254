from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from milbench.reporting.predictions import Predictions
from milbench.reporting.statistics.dependence import variance_factor
from milbench.reporting.statistics.inference import Estimates, holm
from milbench.reporting.statistics.resampling import PatientDraws
from tests.reporting.simulation import CROSS_VALIDATIONS, DESIGNS, rates

STUDIES = 350


def part(patients, labels):
    return Predictions([], list(patients), np.array(labels), np.empty(0), None)


def test_intervals_cover_and_equal_methods_are_rarely_told_apart():
    found = {name: rates(design, STUDIES) for name, design in DESIGNS.items()}
    chance = 3 * np.sqrt(0.05 * 0.95 / STUDIES)
    for name, (coverage, false) in found.items():
        assert coverage == pytest.approx(0.95, abs=chance), name
        assert false < 0.05 + chance, name
    coverage, false = np.mean(list(found.values()), 0)
    assert 0.94 < coverage < 0.965
    assert 0.03 < false < 0.055


def test_models_fitted_to_each_others_test_patients_keep_the_rates():
    coverage, false = np.transpose([rates(design, 2000) for design in CROSS_VALIDATIONS.values()])
    assert coverage.min() > 0.92 and false.max() < 0.08
    assert 0.94 < coverage.mean() < 0.965
    assert 0.03 < false.mean() < 0.055


@pytest.mark.parametrize(
    ("tested", "seen", "factor"),
    [
        pytest.param(["ab", "cd", "e"], ["cde", "abe", "abcd"], 1.5, id="k folds"),
        pytest.param(["ab"], ["cd"], 1, id="one split"),
        pytest.param(["xy", "xy"], ["ab", "bc"], 1, id="a fixed test part"),
        pytest.param(["ab", "cd"], ["cdxy", "abxy"], 1.25, id="half the training part is never tested"),
    ],
)
def test_the_variance_grows_with_the_pairs_of_patients_that_swap_roles(tested, seen, factor):
    assert variance_factor(list(map(set, tested)), list(map(set, seen))) == pytest.approx(factor)


def test_one_seed_cannot_show_training_noise():
    assert rates(replace(DESIGNS["three seeds, training noise"], seeds=1), 150)[1] > 0.15


def test_a_draw_keeps_slides_together_and_each_folds_make_up():
    parts = [part("aabcde", [1, 1, 1, 0, 0, 0]), part("fghi", [1, 1, 0, 0])]
    first, second = map(PatientDraws(parts, 50).weights, parts)
    assert (first[0] == first[1]).all() and first[0].std() > 0
    for stratum in (first[1:3], first[3:], second[:2], second[2:]):
        np.testing.assert_allclose(stratum.sum(0), len(stratum))


def test_a_patient_of_two_test_parts_has_one_weight():
    parts = [part("abcd", [0, 1, 0, 1]), part("cdef", [0, 1, 0, 1])]
    first, second = map(PatientDraws(parts, 50).weights, parts)
    assert (first[2:] == second[:2]).all() and first[2].std() > 0


def steady(scores):
    """Estimates whose scores do not depend on the patients drawn."""
    scores = np.array(scores, float)[:, None, :, None]
    return Estimates(scores, scores[..., None].repeat(5, -1), PatientDraws([part(range(40), [0, 1] * 20)], 5), 1)


def test_training_noise_alone_gives_the_paired_t_test():
    scores = [[0.80, 0.84, 0.83, 0.87], [0.79, 0.80, 0.82, 0.81]]
    found, expected = steady(scores).differences(), ttest_rel(*scores)
    assert found.p[0, 1] == pytest.approx(expected.pvalue)
    assert found.value[0, 1] + found.margin[0, 1] == pytest.approx(expected.confidence_interval().high)


def test_perfect_scores_are_uncertain_and_do_not_differ():
    estimates = steady([[1], [1], [0]])
    np.testing.assert_allclose(estimates.intervals(), [[0.8316, 0.8316, 0], [1, 1, 0.1684]], atol=1e-4)
    assert estimates.differences().p[0, 1] == 1


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_class_with_one_patient_a_fold_cannot_be_resampled():
    assert PatientDraws([part([f"{fold}{n}" for n in range(21)], [1] + [0] * 20) for fold in "abcde"], 5).freedom == 0


def test_a_difference_that_no_resample_moves_gets_the_sign_test():
    scores = np.array([1.0, 20 / 23])[:, None, None, None]
    patients = PatientDraws([part(range(23), [1] * 3 + [0] * 20)], 5)
    found = Estimates(scores, scores[..., None].repeat(5, -1), patients, 1).differences()
    assert found.p[0, 1] == 0.25
    assert found.margin[0, 1] > found.value[0, 1]
