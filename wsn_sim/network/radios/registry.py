"""Every radio, by the name that `NetworkSettings.access` gives it."""

from wsn_sim.network.radios.base import Radio
from wsn_sim.network.radios.csma import CsmaRadio
from wsn_sim.network.radios.ideal import IdealRadio
from wsn_sim.network.radios.link import LinkRadio
from wsn_sim.network.radios.lora import LoraRadio
from wsn_sim.network.radios.tsch import TschRadio

RADIOS: dict[str, type[Radio]] = {
    "ideal": IdealRadio,
    "link": LinkRadio,
    "csma": CsmaRadio,
    "tdma": TschRadio,
    "lora": LoraRadio,
}
