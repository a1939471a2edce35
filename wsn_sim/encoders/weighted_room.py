"""The rank and the code with which `weighted` keeps within a node's room for tables."""

import math

from wsn_sim.arrays import Floats
from wsn_sim.encoders.brief import Brief
from wsn_sim.encoders.budget import BudgetCode, budget_code
from wsn_sim.encoders.grid import GridTables
from wsn_sim.encoders.scheme import NodeCost
from wsn_sim.encoders.trellis_words import MOST_RUN_SYMBOLS
from wsn_sim.encoders.values import ValueCode

_SHORT_RUN_SYMBOLS = 32  # shorter runs need fewer words, and waste more bits
_WINDOWS_A_LEVEL = 2  # distinct ones, at the least
_RANK_KEPT = 7 / 8  # at each try, so that a high rank needs few of them


def affordable_rank(brief: Brief, most: int) -> int:
    """The most numbers whose own tables fit every node that shares this H, or 1 if none do."""
    ranks = range(most, 0, -1)
    return next((rank for rank in ranks if all(_fits(member, rank) for member in brief.group)), 1)


def fitting_code(brief: Brief, values: Floats, bits: float, even_rank: int, width: int) -> BudgetCode | None:
    """The best code that fits, for sample vectors of falling variance.

    None stands for `even_rank` numbers of one `width`, since even levels need no tables at all.
    """
    # With no hard cap given, slots and frames still need to know the longest message.
    max_bits = brief.settings.max_bits or math.ceil(2 * bits) + 8
    # A log seldom has enough distinct windows to repay long runs.
    usual = budget_code(values, bits, max_bits, _SHORT_RUN_SYMBOLS if brief.is_logged else MOST_RUN_SYMBOLS)
    # A code can learn a short log by heart. It is then large, and poor on new rows.
    if brief.is_logged and _WINDOWS_A_LEVEL * usual.levels.counts.sum() > len(brief.sample.weights):
        return None
    if _fits(brief, usual.rank, usual.table_bytes):
        return usual

    best = None
    sent = values[:, :even_rank]
    least_error = (
        ValueCode.fitted(sent, width).squared_errors(sent).sum() + (values[:, even_rank:] ** 2).sum()
    )
    for run_symbols in (_SHORT_RUN_SYMBOLS, MOST_RUN_SYMBOLS):
        rank = affordable_rank(brief, usual.rank)
        # What a rank leaves out is lost whatever the code.
        while rank > 0 and (values[:, rank:] ** 2).sum() < least_error:
            code = budget_code(values[:, :rank], bits, max_bits, run_symbols)
            if _fits(brief, code.rank, code.table_bytes):
                if (error := code.squared_error(values)) < least_error:
                    best = code
                    least_error = error
                break
            rank = int(_RANK_KEPT * code.rank)
    return best


def _fits(brief: Brief, rank: int, code_bytes: int = 0) -> bool:
    table_bytes = GridTables.bytes_at(rank, len(brief.sensor.log_table), len(brief.sensor.offsets))
    return brief.spare_bytes(NodeCost(table_bytes + code_bytes, operations=0)) >= 0
