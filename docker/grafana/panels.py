"""The kinds of panel, and a dashboard made of them."""

from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${source}")
SETTING = "{{fusion}}, w {{w}}, rerank {{rerank}}"


def panel(builder: Any, title: str, meaning: str, unit: str, queries: dict[str, str], *, now: bool) -> Any:
    """`queries` are by their legends."""
    builder.title(title).description(meaning).unit(unit).min(0).datasource(SOURCE)
    builder.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        builder.with_target(query.instant() if now else query.range())
    # Fixed, so that `$__interval` does not follow a panel's width and all totals cover the same time.
    return builder.max_data_points(1000) if now else builder


def latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def number(title: str, meaning: str, unit: str, query: str) -> Any:
    builder = stat.Panel().reduce_options(latest()).graph_mode(options.BigValueGraphMode.NONE)
    return panel(builder.span(6).height(4), title, meaning, unit, {title: query}, now=True)


def bars(title: str, meaning: str, unit: str, query: str) -> Any:
    builder = bargauge.Panel().reduce_options(latest()).orientation(options.VizOrientation.HORIZONTAL)
    # A lone bar is labelled only if it has a display name.
    builder.display_mode(options.BarGaugeDisplayMode.BASIC).display_name("${__series.name}")
    return panel(builder.span(8).height(7), title, meaning, unit, {SETTING: query}, now=True)


def lines(title: str, meaning: str, unit: str, queries: dict[str, str]) -> Any:
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    builder = timeseries.Panel().legend(legend.display_mode(options.LegendDisplayMode.LIST))
    return panel(builder.span(8).height(8), title, meaning, unit, queries, now=False)


def board(uid: str, title: str, labels: list[str], rows: dict[str, list[Any]]) -> models.Dashboard:
    builder = dashboard.Dashboard(title).uid(uid).tags(["nearfar"]).refresh("1m").time("now-6h", "now")
    builder.tooltip(models.DashboardCursorSync.CROSSHAIR)
    builder.with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    for label in labels:
        builder.with_variable(
            dashboard.QueryVariable(label)
            .datasource(SOURCE)
            .query(f"label_values(nearfar_recalls_total, {label})")
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .current(models.VariableOption(text="All", value="$__all"))
            .multi(True)
            .include_all(True)
            .all_value(".*")
        )
    for name, panels in rows.items():
        builder.with_row(dashboard.Row(name))
        for each in panels:
            builder.with_panel(each)
    built = builder.build()
    for id_, each in enumerate(built.panels or [], 1):
        each.id_val = id_
    return built
