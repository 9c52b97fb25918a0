"""The values of the metrics of flags, intervals and probabilities."""

import math

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn import metrics as sklearn_metrics

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift


@pytest.fixture
def make_score_bench(make_bench):
    """The channels are the scores, and the model returns `transform` of them."""

    def build_bench(scores, labels, transform=lambda rows: rows, **options):
        options.setdefault("classes", list("abcd"[: np.shape(scores)[1]]))
        return make_bench(transform, scores, list(labels), options, task="classification")

    return build_bench


def draw_scores(class_count):
    rng = np.random.default_rng(class_count)
    indices = rng.integers(class_count, size=500)
    logits = (rng.normal(size=(500, class_count)) + 1.5 * np.eye(class_count)[indices]).round(1)  # Some are tied.
    return logits, np.array(list("abcd"))[indices]


@pytest.mark.parametrize("class_count", [2, 3, 4])
@pytest.mark.parametrize(
    "transform", [lambda rows: rows, lambda rows: softmax(rows, 1), lambda rows: log_softmax(rows, 1)]
)
def test_probability_metrics_match_scikit_learn(make_score_bench, class_count, transform):
    logits, labels = draw_scores(class_count)
    probabilities = softmax(logits, axis=1)
    result = make_score_bench(logits, labels, transform).evaluate()
    binary_or_all = probabilities[:, 1] if class_count == 2 else probabilities
    assert result.log_loss == pytest.approx(sklearn_metrics.log_loss(labels, probabilities))
    assert result.brier_score == pytest.approx(sklearn_metrics.brier_score_loss(labels, binary_or_all, pos_label="b"))
    expected_area = sklearn_metrics.roc_auc_score(labels, binary_or_all, multi_class="ovr")
    assert result.roc_auc == pytest.approx(expected_area, abs=1e-3)  # Rounding may break a tie.


def test_probability_metrics_have_literal_values(make_score_bench):
    """0.9 and 0.88 share the bin (13/15, 14/15], with one of two correct. 0.6 ends a bin, and 0.62 is in the next."""
    scores = [[0.9, 0.1], [0.12, 0.88], [0.6, 0.4], [0.38, 0.62]]
    result = make_score_bench(scores, "aaba").evaluate()
    assert result.calibration_error == pytest.approx((abs(0.9 + 0.88 - 1) + 0.6 + 0.62) / 4)
    assert result.log_loss == pytest.approx(-math.log(0.9 * 0.12 * 0.4 * 0.38) / 4)
    assert result.brier_score == pytest.approx((0.1**2 + 0.88**2 + 0.6**2 + 0.62**2) / 4)
    assert result.roc_auc == pytest.approx(1 / 3)


def test_tied_probabilities_count_as_half_in_roc_auc(make_score_bench):
    scores = [[0.75, 0.25], [0.75, 0.25], [0.25, 0.75], [1, 0]]
    assert make_score_bench(scores, "abba").evaluate().roc_auc == 3.5 / 4


def test_class_that_the_model_lacks_has_probability_zero(make_score_bench):
    result = make_score_bench([[1, 0], [0, 1], [0, 1]], "abc").evaluate()
    assert result.log_loss == pytest.approx(-math.log(2**-52) / 3)
    assert result.brier_score == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "scores",
    [[[0.9, 0.8], [0.1, 0.3]], [[70, 30], [20, 80]], [[1.2, -0.2], [0.3, 0.7]]],
    ids=["sigmoids", "percentages", "indicator regression"],
)
def test_scores_that_are_no_distribution_raise_only_for_a_probability_metric(make_score_bench, scores):
    result = make_score_bench(scores, "ab").evaluate()
    result.require(min_accuracy=1)
    assert "log_loss" not in result.metrics()
    with pytest.raises(SensorRobustError, match=r'are no probabilities: .* name them "logits"'):
        result.require(max_log_loss=9)


def test_role_overrides_the_sign_of_the_scores(make_score_bench):
    scores = [[math.log(3) + 1, 1], [1, math.log(3) + 1]]
    assert make_score_bench(scores, "ab", output_roles=["logits"]).evaluate().log_loss == pytest.approx(-math.log(0.75))
    bench = make_score_bench([[2, -3], [-1, 4]], "ab", lambda rows: {"probabilities": rows})
    with pytest.raises(SensorRobustError, match="a sum of -1 and a minimum of -3"):
        bench.evaluate().require(max_log_loss=9)


def test_logits_stay_logits_where_a_perturbation_makes_them_positive(make_score_bench):
    bench = make_score_bench([[1, -1], [-1, 1]], "ab")
    assert bench.evaluate(additive_drift(1)).log_loss == pytest.approx(math.log(1 + math.exp(-2)))


def test_probabilities_that_break_under_a_perturbation_fail_that_point(make_score_bench):
    result = make_score_bench([[0.9, 0.1], [0.1, 0.9]], "ab").evaluate(additive_drift(-0.5))
    with pytest.raises(GateFailure, match="log_loss is undefined: the class scores of 2 of 2 rows are no prob"):
        result.require(max_log_loss=99)


def test_separate_label_is_not_replaced_by_the_top_score(make_score_bench):
    def predict_with_threshold(rows):
        return {"prediction": np.where(rows[:, 1] > 0.2, "b", "a"), "probabilities": rows}

    result = make_score_bench([[0.9, 0.1], [0.7, 0.3]], "ab", predict_with_threshold).evaluate()
    assert (result.accuracy, result.log_loss) == (1, pytest.approx(-math.log(0.9 * 0.3) / 2))


def test_metric_names_the_output_that_the_model_lacks(make_bench):
    with pytest.raises(SensorRobustError, match="interval_coverage needs an interval, and the model returns none"):
        make_bench().evaluate().require(min_interval_coverage=0.9)
    bench = make_bench(lambda rows: rows[:, 0] > 5, targets=np.arange(11) > 5, task="classification")
    with pytest.raises(SensorRobustError, match="log_loss needs class probabilities"):
        bench.evaluate().require(max_log_loss=1)


def test_interval_metrics_have_literal_values(make_bench):
    """The interval is x ± x/5. After a shift by 1 it covers x if x ≥ 4, where its edge counts."""

    def predict_interval(rows):
        return {"prediction": rows, "lower": rows - rows / 5, "upper": rows + rows / 5}

    result = make_bench(predict_interval).evaluate(additive_drift(0.1))
    assert (result.interval_coverage, result.interval_width) == (7 / 11, pytest.approx(2.4))
    result.require(min_interval_coverage=0.63, max_interval_width=2.5)
    for limit in ({"min_interval_coverage": 0.64}, {"max_interval_width": 2.3}):
        with pytest.raises(GateFailure, match=next(iter(limit)).removeprefix("min_").removeprefix("max_")):
            result.require(**limit)


@pytest.mark.parametrize(
    ("half_width", "message"),
    [(math.inf, "is infinite or NaN"), (math.nan, "is infinite or NaN"), (1e30, "wider than"), (5.1, "wider than")],
)
def test_interval_that_covers_every_possible_target_fails(make_bench, half_width, message):
    bench = make_bench(lambda rows: {"prediction": rows, "lower": rows - half_width, "upper": rows + half_width})
    with pytest.raises(GateFailure, match=message):
        bench.evaluate().require(min_interval_coverage=0.9)


def test_max_interval_width_replaces_the_range_of_the_targets(make_bench):
    bench = make_bench(lambda rows: {"prediction": rows, "lower": rows - 6, "upper": rows + 6})
    assert bench.evaluate().require(min_interval_coverage=0.9, max_interval_width=12) is None


def test_reversed_interval_is_an_error_and_under_a_perturbation_a_failure(make_bench):
    with pytest.raises(SensorRobustError, match="is reversed on 11 of 11 rows, as in lower = 1 and upper = -1"):
        make_bench(lambda rows: {"prediction": rows, "lower": rows + 1, "upper": rows - 1}).evaluate()
    bench = make_bench(lambda rows: {"prediction": rows, "lower": rows / 2, "upper": rows * 2})
    result = bench.evaluate(additive_drift(-0.15))
    result.require(max_mae=1.5)
    with pytest.raises(GateFailure, match="the interval of 2 of 11 rows is reversed"):
        result.require(max_interval_width=99)


def test_scores_beside_a_label_need_class_names(make_bench):
    """Read as the classes 0 and 1, the second column would be that of the class 1."""

    def classify(rows):
        return {"label": 1 + rows.argmax(axis=1), "probabilities": rows}

    arguments = classify, [[0.9, 0.1], [0.2, 0.8]], [1, 2]
    result = make_bench(*arguments, task="classification").evaluate()
    assert (result.accuracy, "log_loss" in result.metrics()) == (1, False)
    with pytest.raises(SensorRobustError, match="List their labels, in order, as `classes`"):
        result.require(max_log_loss=99)
    result = make_bench(*arguments, {"classes": [1, 2]}, task="classification").evaluate()
    assert result.log_loss == pytest.approx(-math.log(0.9 * 0.8) / 2)
