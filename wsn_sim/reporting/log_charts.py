"""A log's readings, the server's estimates and the moments of sending, in the user's units and times."""

from pathlib import Path

import polars as pl

from wsn_sim.reporting.files import Record, read_log_excerpt, read_sendings
from wsn_sim.reporting.marks import WIDE, keyed, layer, plot, quantity
from wsn_sim.reporting.page import Block, Chart
from wsn_sim.reporting.render import BLUE, GREY, INK, RED, SKY, Spec

_MOST_CHARTS = 6
_MESSAGES_SHOWN = 40  # for a usual node; more would run together
_LEAST_EPOCHS = 200
_INTERVAL_SDS = 1.645
_HEIGHT = 150
_COLOURS = {"Reading": INK, "Estimate": BLUE, "90% interval": SKY, "Message": GREY, "Message lost": RED}
_TIME_LABELS = {"hours": "%H:%M", "minutes": "%H:%M", "date": "%b %d", "week": "%b %d", "month": "%b %d"}


def readings(summary: Record, channels: pl.DataFrame, folder: Path) -> list[Block]:
    excerpt = read_log_excerpt(folder)
    epochs = max(_LEAST_EPOCHS, _MESSAGES_SHOWN / max(summary["send_share"], 1e-9))
    excerpt = excerpt.filter(pl.col("epoch") < epochs)
    sendings = read_sendings(folder, int(epochs))
    chosen = _chosen(channels.join(excerpt.drop_nulls("reading"), on=["node", "channel"], how="semi"))
    shown = excerpt["epoch"].n_unique()
    said = f"The first {shown:,} epochs of {len(chosen)} of the {len(channels):,} channels. "
    said += "Each estimate is the one made at its reading's deadline. "
    said += "With --save-posteriors, estimates.parquet holds them all."
    return [said, *(_chart(place, channel, excerpt, sendings) for place, channel in enumerate(chosen))]


def _chosen(channels: pl.DataFrame) -> list[Record]:
    """The least well known first, spread over the nodes and over the kinds of channel."""
    ordered = channels.sort("within_tolerance", "rmse_tolerances", descending=[False, True], nulls_last=True)
    turn = pl.max_horizontal(pl.int_range(pl.len()).over(key) for key in ("node", "tolerance"))
    return ordered.sort(turn, maintain_order=True).head(_MOST_CHARTS).to_dicts()


def _chart(place: int, channel: Record, excerpt: pl.DataFrame, sendings: pl.DataFrame) -> Chart:
    own = excerpt.filter(node=channel["node"], channel=channel["channel"])
    is_dated = own["time"].dtype.is_temporal()
    reach = _INTERVAL_SDS * pl.col("sd")
    own = own.with_columns(
        x=pl.col("time").dt.epoch("ms") if is_dated else pl.col("time"),
        low=pl.col("estimate") - reach,
        high=pl.col("estimate") + reach,
    )
    sent = sendings.filter(sensor=channel["node"]).join(own, on="epoch")
    fate = pl.when(pl.col("outcome") == "delivered").then(pl.lit("Message")).otherwise(pl.lit("Message lost"))
    sent = sent.select("x", series=fate)
    has_loss = "Message lost" in sent["series"]
    colour = keyed({name: ink for name, ink in _COLOURS.items() if has_loss or name != "Message lost"})
    x = _time_axis(is_dated)

    def series(name: str, **columns: str) -> list[Spec]:
        return own.select("x", series=pl.lit(name), **columns).to_dicts()

    y = quantity("y", channel["channel"], {"format": "~r", "tickCount": 4}, zero=False)
    band = series("90% interval", y="low", y2="high")
    spec = plot(
        layer("area", band, {"opacity": 0.3}, x=x, y=y, y2={"field": "y2"}, color=colour),
        layer("line", series("Estimate", y="estimate"), {"strokeWidth": 1.4}, x=x, y=y, color=colour),
        layer("line", series("Reading", y="reading"), {"strokeWidth": 1}, x=x, y=y, color=colour),
        layer(
            "rule", sent.to_dicts(), {"y": _HEIGHT - 9, "y2": _HEIGHT, "strokeWidth": 1.5}, x=x, color=colour
        ),
        width=WIDE,
        height=_HEIGHT,
    )
    title = (
        f"{channel['node']}: {channel['channel']}"
        if channel["node"] != channel["channel"]
        else channel["node"]
    )
    caption = f"Tolerance {channel['tolerance']:g}. The marks at the foot are the node's messages."
    return Chart(f"readings-{place + 1}", title, caption, spec, wide=True)


def _time_axis(is_dated: bool) -> Spec:
    if not is_dated:
        return quantity("x", "Time (s)", {"grid": False}, zero=False, nice=False)
    # The log's clock times are kept as if they were UTC, so that the reader's own zone does not move them.
    axis = {"format": _TIME_LABELS, "grid": False, "tickCount": 10}
    return {"field": "x", "type": "temporal", "scale": {"type": "utc"}, "title": None, "axis": axis}
