"""The first words of a comparison. If some setting multiplies a battery's life, that comes first."""

from collections.abc import Sequence
from typing import NamedTuple

from wsn_sim.reporting import words
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.studies.rows import LIFETIME, LOST, Row, rows_of, short
from wsn_sim.reporting.words import counted, lifespan, number, paragraphs, percent, sentences

_GOOD_ENOUGH = (0.01, 0.05)  # shares of the information, or of the readings, that a user may accept to lose
_WORTH_LEADING = 1.5  # times raw readings' lifetime


class Saving(NamedTuple):
    """A setting, and raw readings over the same network."""

    row: Row
    raw: Row

    @property
    def times(self) -> float:
        return self.row[LIFETIME] / self.raw[LIFETIME]


def battery_saving(rows: Sequence[Row]) -> Saving | None:
    """Of the settings that far outlast raw readings, the longest-lived that is good enough, or the best."""
    rows = [row for row in rows if row.error is not None and row[LIFETIME]]
    raws = [row for row in rows if row.is_raw]
    savings = [
        Saving(row, raw)
        for row in rows
        if not row.is_reference and (raw := next((raw for raw in raws if raw.shares_network(row)), None))
    ]
    savings = [saving for saving in savings if saving.times >= _WORTH_LEADING]
    if good := [saving for saving in savings if saving.row.shortfall <= _GOOD_ENOUGH[-1]]:
        return max(good, key=lambda saving: saving.row[LIFETIME])
    return min(savings, key=lambda saving: saving.row.shortfall, default=None)


def opening(study: Record) -> str:
    rows = [row for row in rows_of(study) if row.error is not None]
    tried = [row for row in rows if not row.is_reference]
    failed = sum(row["figures"] is None for row in study["rows"])
    across = f"Across {counted(len(study['rows']), 'setting')} of {_varied(study)}"
    overview = f"{across}, {_range_of_errors(tried)}."
    rest = [_thesis(rows), _faults(rows), f"{counted(failed, 'setting')} could not run." if failed else None]
    if saving := battery_saving(rows):
        return paragraphs(
            sentences(_battery(saving), _on_change_beside(saving, rows)),
            sentences(overview, _beaten(rows), _raw(rows), *rest),
        )
    return paragraphs(
        sentences(overview, _fewest_bits(tried), _raw(rows)), sentences(_on_change(rows), *rest)
    )


def title(study: Record) -> str:
    about = next((row["about"] for row in study["rows"] if row["about"]), None)
    on = f", {counted(about['sensors'], 'sensor')}, {words.radio(about)}" if about else ""
    return f"{_varied(study)}: {counted(len(study['rows']), 'setting')}{on}"


def _varied(study: Record) -> str:
    return words.listed([short(key) for key in study["varied"]])


def _outcome(rows: Sequence[Row]) -> str:
    if rows[0].error_name == LOST:
        return f"loses {_span(rows, LOST, words.loss)}"
    return f"keeps {_span(rows, 'within_tolerance', percent)} within tolerance"


def _battery(saving: Saving) -> str:
    row, raw = saving
    error = f"knows {row.shown('within_tolerance')} of them to within their tolerance"
    if row.error_name == LOST:
        error = f"loses {row.shown(LOST)} of the information"
    return (
        f"With {row.name}, the first battery lasts {lifespan(row[LIFETIME])}: {number(saving.times)} times "
        f"as long as with raw readings ({lifespan(raw[LIFETIME])}). The server {error}."
    )


def _on_change_beside(saving: Saving, rows: Sequence[Row]) -> str | None:
    """Its longest life at no more error, or else its least error; and what a longer life would cost it."""
    rivals = [row for row in _rivals(rows) if row.shares_network(saving.row) and row[LIFETIME]]
    if not rivals or saving.row in rivals:
        return None
    if as_good := [rival for rival in rivals if _is_as_good(rival, saving.row)]:
        nearest = max(as_good, key=lambda rival: rival[LIFETIME])
    else:
        nearest = min(rivals, key=lambda rival: rival.error)
    said = f"Sending on change lasts {lifespan(nearest[LIFETIME])} and {_outcome([nearest])}"
    longest = max(rivals, key=lambda rival: rival[LIFETIME])
    if longest[LIFETIME] >= _WORTH_LEADING * nearest[LIFETIME]:
        said += f"; set to send less, it lasts {lifespan(longest[LIFETIME])} and {_outcome([longest])}"
    return f"{said}."


def _rivals(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.scheme == "on_change"]


def _on_change(rows: Sequence[Row]) -> str | None:
    """What it costs, and whether it wins."""
    if not (rivals := _rivals(rows)):
        return None
    frames = _span(rivals, "frame_share", percent)
    said = f"Sending on change has a frame in {frames} of epochs and {_outcome(rivals)}."
    return sentences(said, _beaten(rows) or _cost_of_matching(rows))


def _ours(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.is_ours and not row.is_reference]


def _beaten(rows: Sequence[Row]) -> str | None:
    ours = _ours(rows)
    rivals = _rivals(rows)
    beaten = sum(
        any(_is_as_good(rival, row) and rival["air_bits"] < row["air_bits"] for rival in rivals)
        for row in ours
    )
    if not beaten:
        return None
    settings = counted(len(ours), "setting")
    return f"Sending on change beats {beaten:,} of the {settings} on both error and bits on the air."


def _cost_of_matching(rows: Sequence[Row]) -> str | None:
    rivals = _rivals(rows)
    best = min(_ours(rows), key=lambda row: row.error, default=None)
    shares = [rival["frame_share"] for rival in rivals if best and _is_as_good(rival, best)]
    if not (best and shares and len(rivals) > 1):
        return None
    frames = percent(best["frame_share"])
    return f"To match the best setting here it took {percent(min(shares))}, against {frames}."


def _is_as_good(rival: Row, row: Row) -> bool:
    return rival.shares_network(row) and rival.error <= row.error + words.ROUNDING


def _raw(rows: Sequence[Row]) -> str | None:
    raws = [row for row in rows if row.is_raw and row.error_name == LOST and row["message_bits"]]
    if not raws:
        return None
    bits = _span(raws, "message_bits", number)  # a mean over all epochs would count the dead
    return f"Raw readings take {bits} bits and lose {_span(raws, LOST, words.loss)}."


def _thesis(rows: Sequence[Row]) -> str | None:
    runs = [row for row in rows if row.scheme == "thesis" and row["message_bits"]]
    if not runs:
        return None
    best = min(runs, key=lambda row: row.error)
    bits = counted(best["message_bits"], "bit")
    return f"The thesis's method at its best here takes {bits} and {_outcome([best])}."


def _faults(rows: Sequence[Row]) -> str | None:
    """Results of the first release did not record them."""
    kinds = {"outages": "outages", "deaths": "deaths of nodes", "burst_loss": "bursts of loss"}
    scripts = [row.record["about"].get("faults", {}) for row in rows]
    met = [name for key, name in kinds.items() if any(script.get(key) for script in scripts)]
    return f"These runs include {words.listed(met)}." if met else None


def _span(rows: Sequence[Row], name: str, written: words.Written) -> str:
    least = written(min(row[name] for row in rows))
    most = written(max(row[name] for row in rows))
    return least if least == most else f"{least.replace('nothing', '0%')} to {most}"


def _range_of_errors(rows: Sequence[Row]) -> str:
    if not rows:
        return "no run had any information to lose"
    if rows[0].error_name != LOST:
        return (
            f"{_span(rows, 'within_tolerance', percent)} of readings were within tolerance, "
            f"with a frame in {_span(rows, 'frame_share', percent)} of a sensor's epochs"
        )
    least = min(rows, key=lambda row: row[LOST])
    most = max(rows, key=lambda row: row[LOST])
    if percent(least[LOST]) == percent(most[LOST]):
        return f"the server lost {percent(least[LOST])} of the information"
    ends = f"{percent(least[LOST])} ({least.name}) and {percent(most[LOST])} ({most.name})"
    return f"the server lost between {ends} of the information"


def _fewest_bits(rows: Sequence[Row]) -> str | None:
    if len({round(row["payload_bits"], 1) for row in rows}) <= 1 or rows[0].error_name != LOST:
        return None
    for limit in _GOOD_ENOUGH:
        if good := [row for row in rows if row[LOST] <= limit]:
            row = min(good, key=lambda row: (row["payload_bits"], row[LOST]))
            size = f"{counted(row['payload_bits'], 'bit')} a sensor an epoch"
            which = "" if row.name == f"bits = {number(row['payload_bits'])}" else f" ({row.name})"
            return f"The smallest that kept {percent(1 - limit)} sent {size}{which}."
    return None
