"""Where a run's information went, what the encoders need, and what hindsight adds."""

from wsn_sim.reporting import words
from wsn_sim.reporting.drawing.bars import bars
from wsn_sim.reporting.drawing.colours import INK
from wsn_sim.reporting.files import Record
from wsn_sim.reporting.page import Block, Chart, Table
from wsn_sim.reporting.runs.results import Results
from wsn_sim.reporting.words import MEASURES, counted, number, percent

_STEPS = {
    "unlimited": "Unlimited messages",
    "rank cut": "+ rank cut",
    "quantised": "+ quantising",
    "silence": "+ silence",
    "network": "+ network",
}
_SMOOTHER_KL = "KL from the exact smoother to the server's (nats)"
_RAW = "Raw, same network"
# Shares of the information that the linear recursion alone loses.
_WEAK_ENOUGH = 0.05
_TOO_STRONG = 0.25
_BESIDE_RAW = (
    "information_lost",
    "kl_mean",
    "payload_bits",
    "delivery_ratio",
    "latency_p95_s",
    "lifetime_days",
)


def blocks(run: Results) -> list[Block | None]:
    return [_encoders(run.about), _chart(run), _beside_raw(run)]


def _encoders(about: Record) -> str:
    chosen = ", ".join(
        f"{name} for {counted(count, 'sensor')}" for name, count in about["schemes_chosen"].items()
    )
    said = (
        f"The scheme auto chose {chosen}" if about["scheme"] == "auto" else f"The scheme is {about['scheme']}"
    )
    if about["rank"] is not None:
        said += f", at rank {about['rank']}" if about["linear"] else f", at rank up to {about['rank']}"
    needs = []
    if about["table_bytes"]:
        needs.append(f"{counted(about['table_bytes'], 'byte')} of tables")
    if about["operations"]:
        needs.append(f"{counted(about['operations'], 'operation')} a message")
    return f"{said}. A node needs at most {words.listed(needs)}." if needs else f"{said}."


def _chart(run: Results) -> Chart | None:
    ladder = run.summary["ladder"]
    raw = ladder["raw"] or {}
    losses = {_STEPS[rung["step"]]: rung["information_lost"] for rung in ladder["rungs"]}
    if None in losses.values():
        return None
    if raw.get("information_lost") is not None:
        losses[_RAW] = raw["information_lost"]
    drawing = bars(losses, "Information lost (%)", percent, {_RAW: INK}, unit=0.01)
    caption = (
        "Each bar includes the causes above it. Hearing nothing loses 100%. "
        f"Over {words.covered(ladder['epochs'], run.about)}."
    )
    return Chart("ladder", "The ladder of losses", caption, drawing)


def _beside_raw(run: Results) -> Block | None:
    about = run.about
    ladder = run.summary["ladder"]
    raw = ladder["raw"]
    if raw is None:
        return None
    if "refused" in raw:
        return f"Raw readings cannot be sent over this network: {raw['refused']}"
    rung = ladder["rungs"][-1]
    ours = run.summary | {"information_lost": rung["information_lost"], "kl_mean": rung["kl"]}
    rows = [[MEASURES[name].label, words.figure(name, ours), words.figure(name, raw)] for name in _BESIDE_RAW]
    for name in ("air_bits", "energy_j"):
        label, written = MEASURES[name]
        rows.append(
            [
                f"{label} an epoch",
                written(ours[name] / about["epochs"]),
                written(raw[name] / ladder["epochs"]),
            ]
        )
    caption = "The same readings and network."
    if (covered := words.covered(ladder["epochs"], about)) != words.WHOLE_RUN:
        caption += f" Raw's figures, and this run's loss and KL, cover only {covered}."
    if len(run.dead):
        caption += " The payload is a mean over all sensors, and the dead send none."
    if raw["relay"] != about["relay"]:
        caption += f" Raw readings cannot be summed, so their relays {raw['relay']}."
    return Table(["Beside raw readings", "This run", "Raw"], rows, caption)


def weakness(run: Results) -> list[Block]:
    """For the schemes whose server is linear. The verdict rests on what was measured, not on ε."""
    if not run.about["linear"]:
        return []
    ladder = run.summary["ladder"]
    lost = next((rung["information_lost"] for rung in ladder["rungs"] if rung["step"] == "unlimited"), None)
    rows = [["ε of an epoch's readings together", number(ladder["epsilon"])]]
    rows.append(["Lost with unlimited messages", percent(lost)])
    rows += run.figure_rows(["floored_share"])
    if run.summary["kl_weighted"] is not None:
        rows += run.figure_rows(["kl_weighted", "kl_weighted_prior"])
    table = Table((), rows, "The linear estimate of a probability can be negative, and is then floored.")
    if lost is None:
        return [table]
    verdict = "Yes" if lost <= _WEAK_ENOUGH else "Only roughly" if lost <= _TOO_STRONG else "No"
    said = (
        f"{verdict}. The method is a first-order expansion that needs ε well under 1, and here ε is "
        f"{number(ladder['epsilon'])}. With unlimited messages, all delivered, it loses "
        f"{percent(lost)}."
    )
    if lost > _WEAK_ENOUGH:
        if (ladder["epsilon"] or 0) < 1:
            said += (
                " A small ε is not enough if the state changes slowly, since past evidence then counts too."
            )
        said += " The schemes weighted, codebook and auto do not need weak evidence."
    return [said, table]


def hindsight(run: Results) -> list[Block]:
    if (found := run.summary["hindsight"]) is None:
        return []
    if "path_agreement" not in found:
        covered = words.covered(found["epochs"], run.about)
        said = f"Given all that the server received, late messages included. Over {covered}."
        return [said, Table((), [[_SMOOTHER_KL, number(found["smoother_kl"])]])]
    is_spatial = run.about["target"] == "field"
    best, places = ("field", "Sites") if is_spatial else ("path", "Epochs")
    rows = [[f"{places} where the two best {best}s agree", percent(found["path_agreement"])]]
    if found["path_accuracy"] is not None:
        rows.append([f"Accuracy of the server's best {best}", percent(found["path_accuracy"])])
        rows.append(["The same given every reading", percent(found["exact_path_accuracy"])])
    if found["smoother_kl"] is not None:
        rows.append([_SMOOTHER_KL, number(found["smoother_kl"])])
    said = (
        f"The most probable {best} given all that the server received, late messages included, beside the "
        f"one given every reading. Over {words.covered(found['epochs'], run.about)}."
    )
    return [said, Table((), rows)]
