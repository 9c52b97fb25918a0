"""The HTML report: one self-contained page."""

from itertools import cycle
from pathlib import Path

import jinja2

from .._types import formatting, point_counts, value_formatting
from .._types.verdict import Report, Verdict
from . import ranking, summary
from .charts import Chart, render_charts

_MODEL_COLOURS = ("#1f5fa8", "#e08214", "#6a51a3", "#00897b", "#8c6d31", "#555555")
_MAX_CHECKS_WITH_CHARTS = 40


def render_html(report: Report) -> str:
    """Render the verdict, relaxed limits, the ranking, an overview, each check and the provenance."""
    models = list(dict.fromkeys(check.model for check in report.checks))
    model_ranking = ranking.rank_models(report)
    if model_ranking:
        models = list(dict.fromkeys([*(row.model for row in model_ranking.rows), *models]))
    colours = dict(zip(models, cycle(_MODEL_COLOURS), strict=False))
    checks_by_key: dict[ranking.CheckKey, list[Verdict]] = {}
    for check in report.checks:
        checks_by_key.setdefault(ranking.build_check_key(check), []).append(check)
    for checks in checks_by_key.values():
        checks.sort(key=lambda check: models.index(check.model))

    failures_first = sorted(checks_by_key.items(), key=lambda item: all(check.passed for check in item[1]))
    cards = []
    for index, ((spec, name), checks) in enumerate(failures_first):
        charts: list[Chart] = []
        if index < _MAX_CHECKS_WITH_CHARTS:
            charts = render_charts(checks, colours)
        cards.append({"name": name, "spec": spec, "checks": checks, "charts": charts})

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        report=report,
        cards=cards,
        models=models,
        is_side_by_side=any(len(checks) > 1 for checks in checks_by_key.values()),
        has_multiple_specs=len({spec for spec, _ in checks_by_key if spec}) > 1,
        max_checks_with_charts=_MAX_CHECKS_WITH_CHARTS,
        file_digests=dict.fromkeys(item for check in report.checks for item in check.files.items()),
        summary=summary,
        formatting=formatting,
        value_formatting=value_formatting,
        point_counts=point_counts,
        ranking=ranking,
        model_ranking=model_ranking,
    )
