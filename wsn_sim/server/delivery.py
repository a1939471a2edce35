"""Learning, from sequence tags and arrival times alone, how likely a record is to be lost or late.

A message's tag counts 1 to 7 and round again, so a jump in tags counts the messages that were lost. Under
heavy loss tags wrap unseen. Heartbeats do not, since each sensor's turn is known, so they give a second,
pooled rate. Every count fades by 1 − 1/memory for each record, to follow a network that changes. A sensor's
own rates are shrunk towards those of all sensors. For a sensor that is up, a record sent `age` epochs ago is
missing with chance

    miss = 1 − (1 − loss) · P(no more than `age` epochs late | it arrives).

LoRaWAN's frame counter stands in for the tags. It counts heartbeats too, and all but never wraps unseen.
"""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Bools, Floats, Ints
from wsn_sim.compiling import inner
from wsn_sim.encoders.scheme import SEQUENCE_NUMBERS
from wsn_sim.server.schedule import Schedule, is_turn
from wsn_sim.wire import FRAME_COUNTS, HEARTBEAT, NO_COUNTER

OLDEST_AGE = 32  # epochs. Lateness beyond this is not told apart

# Memories and weights are in records.
_OWN_LOSS_MEMORY = 64
_POOLED_LOSS_MEMORY = 512
_POOLED_LOSS_WEIGHT = 16
_OWN_AGE_MEMORY = 16
_POOLED_AGE_MEMORY = 256
_POOLED_AGE_WEIGHT = 4
_TAGS_WRAP_ABOVE = 0.5  # loss rate
_LEAST_MISS = 1e-3
_COMMON_AGE = 0.02  # share of records


class Losses(NamedTuple):
    lost: Floats
    sent: Floats


class Delivery(NamedTuple):
    newest_epoch: Ints  # (K,): of the records heard
    newest_tag: Ints  # (K,)
    newest_counter: Ints  # (K,)
    messages_sent: Ints  # (K,): lost ones included
    own: Losses  # (K,): by tags
    pooled: Losses  # (1,): by tags, and by heartbeats where there are no messages
    of_turns: Losses  # (1,): by heartbeat turns
    own_ages: (
        Floats  # (K, ages + 1): records by how many epochs late they came; the last counts all later ones
    )
    pooled_ages: Floats  # (ages + 1,)

    @classmethod
    def unknown(cls, sensors: int, history: int) -> "Delivery":
        """Until records show otherwise, everything is taken to be lost or late."""
        ages = min(history, OLDEST_AGE) + 1
        return cls(
            newest_epoch=np.full(sensors, -1),
            newest_tag=np.zeros(sensors, np.int64),
            newest_counter=np.full(sensors, -1),
            messages_sent=np.zeros(sensors, np.int64),
            own=Losses(np.zeros(sensors), np.zeros(sensors)),
            pooled=Losses(np.array([2.0]), np.array([2.0])),
            of_turns=Losses(np.array([0.5]), np.array([1.0])),
            own_ages=np.zeros((sensors, ages + 1)),
            pooled_ages=np.r_[np.zeros(ages), 1.0],
        )


@inner
def learn(
    delivery: Delivery, schedule: Schedule, sensor: int, epoch: int, tag: int, counter: int, age: int
) -> None:
    """Take in one record, which came `age` epochs late."""
    _count_age(delivery.own_ages[sensor], age, _OWN_AGE_MEMORY)
    _count_age(delivery.pooled_ages, age, _POOLED_AGE_MEMORY)
    previous = delivery.newest_epoch[sensor]
    if epoch <= previous:
        return
    delivery.newest_epoch[sensor] = epoch

    turn = schedule.turn[sensor]
    passed = (epoch - turn) // schedule.interval[sensor] - (previous - turn) // schedule.interval[sensor]
    missed = passed - is_turn(schedule, sensor, epoch)
    if schedule.restarts or (schedule.follows[sensor] and tag == HEARTBEAT):
        schedule.turn[sensor] = epoch
    _count_losses(delivery.of_turns, 0, missed, passed, _POOLED_LOSS_MEMORY)
    if counter != NO_COUNTER:
        # A frame that a full queue dropped was never counted, but a turn that it missed still shows it.
        lost = max((counter - delivery.newest_counter[sensor] - 1) % FRAME_COUNTS, missed)
        _count_own_losses(delivery, sensor, lost)
        delivery.newest_counter[sensor] = counter
        # What was lost at a turn is taken to have been a heartbeat, as it mostly is.
        delivery.messages_sent[sensor] += lost - missed + (tag != HEARTBEAT)
        return
    if tag == HEARTBEAT:
        _count_losses(delivery.pooled, 0, missed, passed, _POOLED_LOSS_MEMORY)
        return
    lost = (tag - delivery.newest_tag[sensor] - 1) % SEQUENCE_NUMBERS
    _count_own_losses(delivery, sensor, lost)
    delivery.newest_tag[sensor] = tag
    delivery.messages_sent[sensor] += lost + 1


@inner
def miss_chances(delivery: Delivery, age: int, misses: Floats) -> None:
    """Fills `misses` (K,) for records that were sent `age` epochs ago."""
    pooled_loss = delivery.pooled.lost[0] / delivery.pooled.sent[0]
    least_loss = (
        delivery.of_turns.lost[0] / delivery.of_turns.sent[0] if pooled_loss > _TAGS_WRAP_ABOVE else 0.0
    )
    early, arrived = _arrived_by(delivery.pooled_ages, age)
    pooled_early = early / arrived
    for sensor in range(len(misses)):
        lost = delivery.own.lost[sensor] + _POOLED_LOSS_WEIGHT * pooled_loss
        loss = max(lost / (delivery.own.sent[sensor] + _POOLED_LOSS_WEIGHT), least_loss)
        early, arrived = _arrived_by(delivery.own_ages[sensor], age)
        in_time = (early + _POOLED_AGE_WEIGHT * pooled_early) / (arrived + _POOLED_AGE_WEIGHT)
        misses[sensor] = min(max(1 - (1 - loss) * in_time, _LEAST_MISS), 1.0)


@inner
def mark_common_ages(delivery: Delivery, is_marked: Bools) -> int:
    """Marks age 0, and the ages at which records often come. Returns the oldest of these."""
    ages = delivery.pooled_ages
    _, arrived = _arrived_by(ages, 0)
    oldest = 0
    for age in range(len(ages) - 1):
        if age == 0 or ages[age] > _COMMON_AGE * arrived:
            is_marked[age] = True
            oldest = age
    return oldest


@inner
def _count_own_losses(delivery: Delivery, sensor: int, lost: int) -> None:
    """One record came, after so many of the sensor's that did not."""
    _count_losses(delivery.own, sensor, lost, lost + 1, _OWN_LOSS_MEMORY)
    _count_losses(delivery.pooled, 0, lost, lost + 1, _POOLED_LOSS_MEMORY)


@inner
def _count_losses(losses: Losses, row: int, lost: int, sent: int, memory: int) -> None:
    kept = (1 - 1 / memory) ** sent
    losses.lost[row] = kept * losses.lost[row] + lost
    losses.sent[row] = kept * losses.sent[row] + sent


@inner
def _count_age(ages: Floats, age: int, memory: int) -> None:
    for other in range(len(ages)):
        ages[other] *= 1 - 1 / memory
    ages[min(age, len(ages) - 1)] += 1


@inner
def _arrived_by(ages: Floats, age: int) -> tuple[float, float]:
    """Of the records counted, those that were no more than `age` epochs late, and all."""
    early = arrived = 0.0
    for late in range(len(ages)):
        early += ages[late] * (late <= min(age, len(ages) - 2))
        arrived += ages[late]
    return early, arrived
