"""The presets against published measurements, and the keys that replace their figures."""

import pytest

from tests.network_rig import SILENT, carry, chain, make_plan, place, steady
from wsn_sim.errors import InputError

CSMA = {"radio": "ieee802154"}
TSCH = {"radio": "ieee802154", "mac": "tdma", "beacon_period": "0 s", "keep_alive": "0 s"}


def microcoulombs(run, name):
    """What a node's radio and processor took in an epoch, at 3 V."""
    node = run.node(name)
    joules = sum(node[f"{use}_j"] for use in ("transmit", "receive", "idle", "processor"))
    return 1e6 * joules / 3 / run.plan.topology.timing.epochs


@pytest.mark.parametrize("payload", [4, 100])
def test_a_cc2650_slot_costs_what_was_measured(tmp_path, payload):
    """The lines are those of tsch-sim's energy_model.mjs, in a MAC frame's bytes less its checksum."""
    size = 9 + 6 + payload
    settings = {"header_bytes": 0, "energy": {"chip": "cc2650"}, **TSCH, **chain(tmp_path, 2)}
    bits = steady(10, 2, 8 * payload)
    bits[:, 0] = SILENT
    run = carry(bits, **settings)
    sending = microcoulombs(run, "n1")
    assert sending == pytest.approx(36.5 + 0.345 * size, rel=0.05)
    assert microcoulombs(run, "n0") - sending == pytest.approx(38.3 + 0.244 * size, rel=0.1)
    assert microcoulombs(carry(bits, ack=False, **settings), "n1") == pytest.approx(
        13.7 + 0.399 * size, rel=0.1
    )
    assert microcoulombs(carry(steady(10, 2, SILENT), **settings), "n0") == pytest.approx(21.8, rel=0.05)


def test_a_thread_poll_on_the_nrf52840_is_predicted():
    # A secured data request has 11 bytes beyond an empty frame: a security header, a command and a code.
    run = carry(steady(2000, 1, 88), header_bytes=0, **CSMA)
    assert run.plan.power.board.name == "nRF52840"
    assert microcoulombs(run, "n0") == pytest.approx(18.02, rel=0.3)
    assert run.node("n0")["sleep_j"] + run.node("n0")["board_j"] == pytest.approx(
        3.05e-6 * 3 * 2000, rel=0.01
    )


def test_an_sf7_uplink_on_the_sx1262_is_predicted():
    run = carry(steady(10, 1, 32), header_bytes=0, period_s=60, radio="lora")
    assert run.plan.power.board.name == "SX1262"
    assert 3 * microcoulombs(run, "n0") == pytest.approx(9800, rel=0.3)  # Callebaut et al., 2019


@pytest.mark.parametrize("network", [{}, {"radio": "link"}, CSMA, TSCH, {"radio": "lora"}], ids=str)
def test_a_frame_charge_replaces_the_presets(network):
    def joules(charge):
        run = carry(steady(10, 1, 8), period_s=60, energy={"frame_charge": charge}, **network)
        return run.node("n0")["processor_j"]

    assert (joules("0 C"), joules("20 µC")) == (0, pytest.approx(10 * 20e-6 * 3))


def test_a_battery_that_frames_drain_runs_flat_on_time():
    run = carry(steady(100, 1, 8), radio="link", energy={"frame_charge": "1 C", "battery": "10 mAh"})
    assert run.node("n0")["died_s"] == pytest.approx(35, abs=0.2)


@pytest.mark.parametrize(("chip", "dbm"), [("nrf52840", -100), ("cc2650", -100), ("cc2420", -95)])
def test_a_receiver_loses_one_frame_in_a_hundred_at_its_sensitivity(chip, dbm):
    radius = f"{10 ** ((-dbm - 46.68) / 30):.4f} m"
    run = carry(steady(6000, 1, 72), radius=radius, ack=False, header_bytes=0, energy={"chip": chip}, **CSMA)
    assert 1 - run.delivered.mean() == pytest.approx(0.012, abs=0.005)


def test_a_real_receiver_reaches_less_far_than_an_ideal_one():
    assert not any(place(1, radius="90 m", **CSMA).routes.hops)
    assert any(place(1, radius="90 m", noise="-107 dBm", **CSMA).routes.hops)


def test_a_board_of_the_wrong_kind_is_noted():
    assert "not an 802.15.4 radio" in make_plan(steady(1, 1, 8), energy={"chip": "sx127x"}, **CSMA).notes[0]
    lora = make_plan(steady(1, 1, 8), period_s=60, radio="lora", energy={"chip": "cc2650"})
    assert "not a LoRa radio" in lora.notes[0]


def test_sensing_energy_can_differ_by_node():
    by_node = {"co2_b": "5 mJ", "CO2*": "20 mJ"}
    energy = {"reading_energy": "1 mJ", "node_reading_energy": by_node}
    run = carry(steady(10, 3, SILENT), names=["co2_a", "co2_b", "heat"], readings=2, energy=energy)
    assert run.totals.nodes["sensing_j"] == pytest.approx([0.4, 0.1, 0.02, 0])
    with pytest.raises(InputError, match=r"no sensor's name matches 'n22'\. Did you mean 'n2'"):
        make_plan(steady(1, 3, 8), energy={"node_reading_energy": {"n22": "1 mJ"}})
