"""Events, against a plain loop over the epochs."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wsn_sim
from wsn_sim.simulation.events import Stretches

ALARM = {
    "model": {
        "transition": [[0.7, 0.1, 0.2], [0.01, 0.98, 0.01], [0.1, 0.3, 0.6]],
        "emission": [[0.6, 0.3, 0.1], [0.1, 0.8, 0.1], [0.1, 0.3, 0.6]],
        "sensors": 2,
    },
    "network": {"radio": "link", "loss": 0.4},
    "period": "1 min",
    "target": "filter",
    "epochs": 3000,
}


def waits(signal, touch):
    """For each stretch of the signal, the epochs until its first touch, or None."""
    found = []
    for is_on, group in groupby(range(len(signal)), signal.__getitem__):
        epochs = list(group)
        wait = next((epoch - epochs[0] for epoch in epochs if touch[epoch]), None)
        if is_on and (wait is not None or epochs[-1] < len(signal) - 1):
            found.append(wait)
    return found


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.lists(st.integers(0, 30)))
def test_stretches_are_counted_alike_however_the_epochs_are_cut(pairs, cuts):
    signal, touch = np.array(pairs).T
    stretches = Stretches()
    for epochs in np.split(np.arange(len(pairs)), sorted(cuts)):
        stretches.add(epochs, signal[epochs], touch[epochs])
    expected = waits(signal, touch)
    assert stretches.untouched == expected.count(None)
    assert stretches.touched == len(expected) - expected.count(None)
    assert stretches.wait_epochs == sum(filter(None, expected))


def test_the_summary_counts_the_events_of_the_epochs_log():
    run = wsn_sim.run(ALARM, save_posteriors=True)
    is_event = (run.epochs["true_state"] != 1).to_list()
    for who, name in (("", "server"), ("exact_", "exact")):
        is_alarm = run.posteriors[name].argmax(axis=1) != 1
        events = waits(is_event, is_alarm)
        assert run["events"] == len(events) > 30
        assert run[who + "missed_share"] == pytest.approx(events.count(None) / len(events))
        delay = np.mean([wait for wait in events if wait is not None])
        assert run[who + "detection_delay_s"] == pytest.approx(60 * delay)
        false_alarms = waits(is_alarm, is_event).count(None)
        assert run[who + "false_alarms_per_day"] == pytest.approx(false_alarms * 1440 / 3000)
    assert run["missed_share"] > run["exact_missed_share"] > 0


def test_replications_pool_their_events():
    short = {"epochs": 60, "replications": 12}
    result = wsn_sim.compare(ALARM, {"seed": [0]}, set=short, jobs=1)
    runs = result.replications
    assert runs["missed_share"].has_nulls()
    assert result.table["missed_share"][0] == pytest.approx(
        1 - runs["events_caught"].sum() / runs["events"].sum()
    )


def test_a_field_has_no_events():
    field = {"model": {"generator": "potts", "sensors": 4}, "network": {"layout": "grid"}, "epochs": 5}
    assert wsn_sim.run(field)["events"] is None
