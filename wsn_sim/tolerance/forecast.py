"""The forecast that node and server share, and how a node chooses it.

At a lead of h ≥ 1 epochs after a reading y, in steps of the channel's fine grid,

    f(h) = y + a + 2 b h / (h + τ₁) + 4 c h / (h + τ₂).

The terms (a, b, c) travel with y, so the server needs no history. They are not the best guess of the next
readings, but those that keep the readings within the bound for longest: on a steady rise, f starts almost a
whole bound too high. A small network gives them from the channel's trends. With s the inputs that change
sign with the readings and u those that do not,

    (a, b, c) = Aᵀ s + Vᵀ [relu(Uᵀ u + Wᵀ s) − relu(Uᵀ u − Wᵀ s)],

which treats a fall as the mirror of a rise, and so learns from both at once. One of s is a constant, through
which it can still tell them apart.
"""

from wsn_sim.arrays import Ints
from wsn_sim.tolerance.bits import clamp, nearest_quotient
from wsn_sim.tolerance.routines import routine
from wsn_sim.tolerance.tables import HIDDEN, INPUTS, SHAPES, SIGNED_INPUTS, TERMS, Record
from wsn_sim.tolerance.trends import INPUT_ONE, steady_side

FINE_STEPS = 8  # in a bound
TERM_STEPS = (1, 2, 4)  # fine steps in one unit of each term
TERM_LIMITS = (7, 63, 63)  # the offset stays inside the bound
WEIGHT_ONE = 256
_LARGEST_HIDDEN = 4095  # keeps the output's sum within 32 bits
_CURVE_ONE = 256
_USUAL_SHARES = (2, 3, 2)  # about what a unit of each term adds in a usual silence, in half steps
_CLEAR_MOVE = 12  # three quarters of a bound
_LONGEST_LEAD = 2**22  # its product with _CURVE_ONE fits in 32 bits


@routine
def forecast_at(node: Record, channel: Record, held: Record, lead: int) -> int:
    """f(lead) in counts, from a FORECAST whose reading is not missing."""
    if lead == 0:
        return held.reading
    lead = min(lead, _LONGEST_LEAD)
    rise = held.terms[0] * _CURVE_ONE
    for shape in range(SHAPES):
        curve = lead * _CURVE_ONE // (lead + node.shape_epochs[shape])
        rise += held.terms[1 + shape] * TERM_STEPS[1 + shape] * curve
    return held.reading + nearest_quotient(rise * channel.fine.step, _CURVE_ONE)


@routine
def is_safe(own: Record) -> bool:
    """Whether a channel's forecast clearly carries on a steady trend. Such a one seldom fails early."""
    move = 0
    for term in range(TERMS):
        move += own.held.terms[term] * _USUAL_SHARES[term]
    return move * steady_side(own) >= _CLEAR_MOVE


@routine
def choose_terms(channel: Record, inputs: Ints, sums: Ints, held: Record) -> None:
    """Sets `held.terms` from squashed inputs (INPUTS,). `sums` (TERMS,) is working space."""
    for term in range(TERMS):
        sums[term] = 0
        for index in range(SIGNED_INPUTS):
            sums[term] += channel.direct_weights[term, index] * inputs[index]
    for unit in range(HIDDEN):
        signed = 0
        for index in range(SIGNED_INPUTS):
            signed += channel.hidden_weights[unit, index] * inputs[index]
        unsigned = 0
        for index in range(SIGNED_INPUTS, INPUTS):
            unsigned += channel.hidden_weights[unit, index] * inputs[index]
        activity = max(unsigned + signed, 0) - max(unsigned - signed, 0)
        activity = clamp(nearest_quotient(activity, WEIGHT_ONE), _LARGEST_HIDDEN)
        for term in range(TERMS):
            sums[term] += channel.output_weights[term, unit] * activity
    for term in range(TERMS):
        held.terms[term] = clamp(nearest_quotient(sums[term], WEIGHT_ONE * INPUT_ONE), TERM_LIMITS[term])
