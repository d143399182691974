"""The results table as pictures."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.style import BLUE, GREY, VERMILION, class_axis, colour, finish
from spml_core.text import escape_plotly

MOST_POINTS = 300  # classes in a scatter


def heatmap(cells: pd.DataFrame, reach: float = 10) -> go.Figure:
    """Each cell's mAP, coloured by its change against uniform, to `reach` mAP either way."""
    uniform = cells[cells["bias"] == "uniform"].groupby("row", observed=True)["mean"].first()
    change = cells["mean"] - cells["row"].astype(object).map(uniform.to_dict()).astype(float)
    cells = cells.assign(change=change.fillna(0), text=[_text(c) for _, c in cells.iterrows()])
    z, text = (cells.pivot(index="row", columns="column", values=v) for v in ("change", "text"))
    figure = go.Figure(
        go.Heatmap(
            z=z.to_numpy(float),
            x=_names(z.columns),
            y=_names(z.index),
            text=text.fillna("").to_numpy(),
            texttemplate="%{text}",
            textfont={"color": "#111", "size": 14 if z.shape[1] < 7 else 11},
            hovertemplate="%{y} on %{x}<br>%{text}<br>%{z:+.1f} against uniform<extra></extra>",
            hoverongaps=False,
            colorscale=[[0, "#F08A3C"], [0.5, "#F1F1EF"], [1, "#56B4E9"]],
            zmin=-reach,
            zmax=reach,
            showscale=False,
            xgap=3,
            ygap=3,
        )
    )
    figure.update_xaxes(side="top", type="category", showgrid=False, fixedrange=True)
    figure.update_yaxes(autorange="reversed", type="category", showgrid=False, fixedrange=True)
    return finish(figure, x="Bias", y="Loss", height=70 + 50 * max(len(z), 2))


def changes(by_name: pd.Series, axis: str) -> go.Figure:
    """Mean change against uniform, for each bias or each loss."""
    figure = go.Figure(
        go.Bar(
            x=by_name.to_numpy(),
            y=_names(by_name.index),
            orientation="h",
            marker_color=[colour(str(name).partition(" (")[0]) for name in by_name.index],
            hovertemplate="%{y}: %{x:+.2f} mAP<extra></extra>",
        )
    )
    figure.update_yaxes(autorange="reversed", type="category")
    return finish(figure, x="Change against uniform (mAP)", y=axis, height=100 + 30 * len(by_name))


def seed_points(runs: pd.DataFrame) -> go.Figure:
    """A point for each run, from `results.run_table`."""
    figure = go.Figure()
    for (column, bias), points in runs.groupby(["column", "bias"], observed=True):
        figure.add_scatter(
            x=_names(points["row"]),
            y=points["test_map"],
            customdata=points["seed"],
            name=escape_plotly(str(column)),
            offsetgroup=str(column),
            mode="markers",
            marker={"color": colour(str(bias)), "size": 9, "opacity": 0.8},
            hovertemplate="%{x}, seed %{customdata}: %{y:.2f}",
        )
    figure.update_layout(scattermode="group", scattergap=0.4, showlegend=True)
    figure.update_xaxes(type="category")
    # Grouped points would start the axis at 0, which hides the spread between seeds.
    figure.update_yaxes(range=[runs["test_map"].min() - 1, runs["test_map"].max() + 1])
    return finish(figure, x="Loss", y="Test mAP (a point for each seed)")


def class_bars(table: pd.DataFrame, most: int = 40) -> go.Figure:
    """The first classes of `per_class.class_table`: their change, or else their AP."""
    value = "change" if table["change"].notna().any() else "ap"
    shown = table.dropna(subset=value).head(most)
    figure = go.Figure(
        go.Bar(
            x=_names(shown["class"]),
            y=shown[value],
            marker_color=np.where(shown[value] < 0, VERMILION, BLUE),
            **_class_hover(shown),
        )
    )
    class_axis(figure, shown["class"])
    which = f"The {most} worst hit of {len(table):,} classes" if len(table) > most else "Class"
    return finish(figure, x=which, y=_CHANGE if value == "change" else "Test AP")


def class_scatter(table: pd.DataFrame, cause: str, few: int) -> go.Figure:
    """AP change against `kept_share` or `median_area`. Classes with few test positives are grey."""
    shown = table.dropna(subset=["change", cause]).nlargest(MOST_POINTS, "test_positives")
    worst = shown["change"].rank(method="first") <= 3
    figure = go.Figure(
        go.Scatter(
            x=100 * shown[cause],
            y=shown["change"],
            mode="markers+text",
            text=np.where(worst, _names(shown["class"]), ""),
            textposition="middle right",
            cliponaxis=False,
            marker={
                "size": 10,
                "opacity": 0.8,
                "color": np.where(
                    shown["test_positives"] < few,
                    GREY,
                    np.where(shown["change"] < 0, VERMILION, BLUE),
                ),
            },
            **_class_hover(shown),
        )
    )
    if cause == "kept_share":
        return finish(figure, x="Training labels that survive (%)", y=_CHANGE, height=300)
    figure.update_xaxes(type="log", tickvals=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
    return finish(figure, x="Median object size (% of the image)", y=_CHANGE, height=300)


_CHANGE = "AP change against uniform"


def _class_hover(shown: pd.DataFrame) -> dict[str, object]:
    """A clicked point's customdata is its class's index in the table."""
    return {
        "customdata": [[index] for index in shown.index],
        "hovertext": [
            f"<b>{escape_plotly(name)}</b><br>AP {ap:.1f}, {positives} test positives"
            for name, ap, positives in shown[["class", "ap", "test_positives"]].to_numpy()
        ],
        "hovertemplate": "%{hovertext}<br>%{y:+.1f}<extra></extra>",
    }


def _text(cell: pd.Series) -> str:
    spread = "" if pd.isna(cell["deviation"]) else f"± {cell['deviation']:.1f}"
    count = f" (n = {cell['seeds']})" if "seeds" in cell else ""
    return f"<b>{cell['mean']:.1f}</b><br><span style='font-size:11px'>{spread}{count} </span>"


def _names(names: "pd.Index | pd.Series") -> list[str]:
    return [escape_plotly(str(name)) for name in names]
