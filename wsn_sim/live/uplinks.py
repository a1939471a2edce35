"""Uplinks as network servers write them, and the reasons for which one is passed over.

The fields are those of The Things Stack v3's "Data Formats" page and of ChirpStack v4's integration.proto.
Both leave out a field that is zero or empty.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError

from wsn_sim.errors import InputError

LONGEST_LINE_BYTES = 2**16
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NS_A_MICROSECOND = 1000
_BYTE_ORDER_MARK = "\ufeff".encode()
#: Times are held as signed 64-bit nanoseconds from 1970, which last until 2262.
LATEST_TIME = datetime(2200, 1, 1, tzinfo=UTC)


class Reason(StrEnum):
    TOO_LONG = f"longer than {LONGEST_LINE_BYTES:,} bytes"
    NOT_JSON = "not JSON"
    NOT_AN_UPLINK = "not an uplink"
    UNKNOWN_DEVICE = "from an unknown device"
    OTHER_PORT = "on another port, as from firmware of another design"
    WILD_TIME = "with a wild time"
    BEFORE_START = "before the start"
    NOT_OURS = "not a frame of this design"
    DUPLICATE = "duplicate"
    TOO_OLD = "too old"


@dataclass(slots=True)
class Uplink:
    sensor: int
    time_ns: int  # from 1970
    counter: int  # LoRaWAN's count of the device's frames, on all ports
    payload: bytes


def _found_at(things_stack: str, chirpstack: str, **checks: Any) -> Any:
    """The Things Stack's storage integration wraps each message in `result`."""
    paths = (things_stack, chirpstack, f"result.{things_stack}")
    return Field(validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)), **checks)


@dataclass(slots=True)
class Event:
    """Anything that a network server says of a device. Only an uplink has a counter or a port."""

    __pydantic_config__ = ConfigDict(val_json_bytes="base64")

    device: Annotated[str, _found_at("end_device_ids.device_id", "deviceInfo.deviceName")]
    time: Annotated[AwareDatetime, _found_at("received_at", "time")]
    counter: Annotated[int, _found_at("uplink_message.f_cnt", "fCnt", ge=0, lt=2**32)] = 0
    port: Annotated[int, _found_at("uplink_message.f_port", "fPort")] = 0
    payload: Annotated[bytes, _found_at("uplink_message.frm_payload", "data")] = b""


_validate = TypeAdapter(Event).validator.validate_json


def parse(line: bytes) -> Event | Reason:
    if len(line) > LONGEST_LINE_BYTES:
        return Reason.TOO_LONG
    try:
        event: Event = _validate(line.removeprefix(_BYTE_ORDER_MARK))
    except ValidationError as error:
        is_json = error.errors()[0]["type"] != "json_invalid"
        return Reason.NOT_AN_UPLINK if is_json else Reason.NOT_JSON
    if event.port == 0 and event.counter == 0:
        return Reason.NOT_AN_UPLINK
    return event if _UNIX_EPOCH <= event.time < LATEST_TIME else Reason.WILD_TIME


def nanoseconds(time: datetime) -> int:
    """From 1970."""
    return (time - _UNIX_EPOCH) // _MICROSECOND * _NS_A_MICROSECOND


def given_time_ns(time: datetime | str) -> int:
    """A time with no zone is in UTC, as the uplinks' times are."""
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    except ValueError:
        raise InputError(f"{time!r} is not a time. Write it as 2030-01-31T08:00:00Z.") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if nanoseconds(moment) < 0 or moment >= LATEST_TIME:
        raise InputError(f"{time} is not between 1970 and {LATEST_TIME.year}.")
    return nanoseconds(moment)


def time_text(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
