"""Seven findings of Schober et al., each tested on the means over seeds. The thresholds are our interpretation."""

import pandas as pd

RECURRENT_MODELS = ["gru", "lstm"]
SINGLE_ROW_MODELS = ["svr", "mlp"]
DRIFT_STUDY_MODELS = ["mlp", "lstm"]


def evaluate_findings(mae: pd.DataFrame, importances: pd.DataFrame) -> pd.DataFrame:
    """Return one row per finding, with whether it holds and the supporting values.

    `mae` has a row per (study, level) and a column per model; `importances` has a row per model.
    """
    splitting, ageing = mae.loc["splitting"], mae.loc["ageing"]
    clean = splitting.loc[0]
    recurrent_mae_ratio = clean[RECURRENT_MODELS].mean() / clean[SINGLE_ROW_MODELS].mean()
    negative_shift_ratio = splitting.loc[-0.3] / clean
    positive_shift_ratio = splitting.loc[0.3] / clean
    mae_increase = positive_shift_ratio - 1
    reduction_by_level = (splitting - mae.loc["augmented"])[DRIFT_STUDY_MODELS]
    shifts = reduction_by_level.index
    mae_reduction = pd.concat(
        {"negative": reduction_by_level[shifts < 0].mean(), "positive": reduction_by_level[shifts > 0].mean()}
    )
    downward_mae, upward_mae = compute_mean_by_sign(mae.loc["additive"], 0.25)
    reduced_gain_mae, increased_gain_mae = compute_mean_by_sign(mae.loc["multiplicative"], 0.3)
    early_ageing_ratio = ageing.loc[0.1] / clean
    late_ageing_mae = ageing.loc[0.7:].mean()
    group_importances = importances.T.groupby(lambda feature: feature.rstrip("0123456789")).sum()[RECURRENT_MODELS]

    rows = [
        (
            "The recurrent models have about 0.6 times the clean MAE of the SVR and MLP",
            0.5 <= recurrent_mae_ratio <= 0.7,
            f"ratio {recurrent_mae_ratio:.2f}; MAE {format_values(clean)}",
        ),
        (
            "At +30 % splitting shift the SVR and MLP lose far more than the recurrent models, and more than at −30 %",
            mae_increase[SINGLE_ROW_MODELS].min() >= 2 * mae_increase[RECURRENT_MODELS].max()
            and (positive_shift_ratio > negative_shift_ratio)[SINGLE_ROW_MODELS].all(),
            f"MAE ratio at +30 %: {format_values(positive_shift_ratio)}; "
            f"at −30 %: {format_values(negative_shift_ratio)}",
        ),
        (
            "Augmented training helps, most of all the MLP on the positive side",
            (mae_reduction.groupby(level=1).mean() > 0).all() and mae_reduction.idxmax() == ("positive", "mlp"),
            f"MAE saved on the negative side: {format_values(mae_reduction['negative'])}; "
            f"positive: {format_values(mae_reduction['positive'])}",
        ),
        (
            "Downward additive drift hurts sooner than upward",
            (downward_mae > upward_mae).all(),
            f"mean MAE up to 25 % downward: {format_values(downward_mae)}; upward: {format_values(upward_mae)}",
        ),
        (
            "At moderate levels, increasing multiplicative drift hurts more than reducing",
            (increased_gain_mae > reduced_gain_mae).all(),
            f"mean MAE up to 30 % increasing: {format_values(increased_gain_mae)}; "
            f"reducing: {format_values(reduced_gain_mae)}",
        ),
        (
            "Ageing hurts from 0.1 on, and at high levels the recurrent models are the worst",
            (early_ageing_ratio > 1).all()
            and late_ageing_mae[RECURRENT_MODELS].min() > late_ageing_mae[SINGLE_ROW_MODELS].max(),
            f"MAE ratio at 0.1: {format_values(early_ageing_ratio)}; "
            f"mean MAE from 0.7 to 0.9: {format_values(late_ageing_mae)}",
        ),
        (
            "Energy terms rank highest for the recurrent models",
            (group_importances.idxmax() == "E").all(),
            "; ".join(f"{model} shares: {format_values(group_importances[model])}" for model in RECURRENT_MODELS),
        ),
    ]
    return pd.DataFrame(rows, columns=["finding", "holds", "figures"])


def compute_mean_by_sign(mae: pd.DataFrame, max_level: float) -> tuple[pd.Series, pd.Series]:
    """Return the mean MAE over the levels in [-`max_level`, 0) and over those in (0, `max_level`]."""
    mae_in_range = mae.loc[-max_level:max_level, DRIFT_STUDY_MODELS]
    return mae_in_range[mae_in_range.index < 0].mean(), mae_in_range[mae_in_range.index > 0].mean()


def format_values(values: pd.Series) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in values.items())
