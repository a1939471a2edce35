"""Uplinks that come when they please. A thread waits for them, so that time can pass in the meanwhile."""

import os
import queue
import ssl
import threading
from collections.abc import Callable
from io import FileIO
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from wsn_sim.errors import InputError
from wsn_sim.live.lines import LineReader
from wsn_sim.live.uplinks import LONGEST_LINE_BYTES
from wsn_sim.watcher import Watcher

PASSWORD_VARIABLE = "WSN_SIM_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_LONGEST_RETRY_S = 30
_AT_LEAST_ONCE = 1


class Delivery(NamedTuple):
    lines: list[bytes]
    acknowledge: Callable[[], object] | None = None  # to be called once the lines are in the state file


#: None is the end of the input, and an error ends it too.
Inbox = queue.Queue[Delivery | Exception | None]


def follow_pipe(stream: FileIO) -> Inbox:
    inbox = Inbox(maxsize=64)

    def read() -> None:
        try:
            for lines in LineReader(stream):
                inbox.put(Delivery(lines))
            inbox.put(None)
        except OSError as error:
            inbox.put(error)

    threading.Thread(target=read, daemon=True).start()
    return inbox


class Subscription:
    """To a topic of an MQTT 3.1.1 broker, which is the version that The Things Stack speaks.

    With a `session`, the broker is asked to keep messages under that name until they are acknowledged.
    Failing to get in is an error the first time, when it is likely to be a mistake. Later it is retried.
    """

    def __init__(self, url: str, topic: str, session: str | None, watcher: Watcher) -> None:
        self.inbox = Inbox(maxsize=2**16)
        self._topic = topic
        self._keeps_session = session is not None
        self._watcher = watcher
        self._has_subscribed = False
        self._client = _new_client(session)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_disconnect = self._on_disconnect
        self._client.on_message = self._on_message
        self._connect(url)

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()

    def _connect(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS[parts.scheme]
            is_usable = parts.scheme in _PORTS and bool(parts.hostname)
        except (ValueError, KeyError):
            is_usable = False
        if not is_usable:
            raise InputError("--mqtt: write mqtts://USER@HOST:PORT, or mqtt:// for a broker without TLS.")
        if parts.password is not None:
            raise InputError(
                f"--mqtt: others can see a command line. Put the password in {PASSWORD_VARIABLE}."
            )
        if parts.username:
            self._client.username_pw_set(unquote(parts.username), os.environ.get(PASSWORD_VARIABLE))
        if parts.scheme == "mqtts":
            self._client.tls_set_context(ssl.create_default_context())
        try:
            self._client.connect(parts.hostname, port)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot connect to the broker at {parts.hostname}:{port}: {error}") from None
        self._client.loop_start()

    def _complain(self, trouble: str) -> None:
        if self._has_subscribed:
            self._watcher.note(f"The broker {trouble}. Trying again.")
        else:
            self.inbox.put(InputError(f"the broker {trouble}."))

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refused the connection ({reason}). Check the user, and {PASSWORD_VARIABLE}")
            return
        try:
            client.subscribe(self._topic, _AT_LEAST_ONCE)
        except ValueError:
            self.inbox.put(InputError(f"--topic: {self._topic!r} is not an MQTT topic."))

    def _on_subscribe(self, client: Any, _: Any, number: int, reasons: list[Any], properties: Any) -> None:
        if reasons[0].is_failure:
            self._complain(f"refused the topic {self._topic!r}")
            return
        self._has_subscribed = True
        self._watcher.note(f"Subscribed to {self._topic}.")

    def _on_disconnect(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self._complain("closed the connection")

    def _on_message(self, client: Any, _: Any, message: Any) -> None:
        def acknowledge() -> None:
            client.ack(message.mid, message.qos)

        line = message.payload[: LONGEST_LINE_BYTES + 1]
        self.inbox.put(Delivery([line], acknowledge if self._keeps_session and message.qos > 0 else None))


def _new_client(session: str | None) -> Any:
    try:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion
    except ImportError:
        raise InputError("--mqtt needs paho-mqtt: pip install 'wsn_sim[mqtt]'") from None
    keeps = session is not None
    client = Client(CallbackAPIVersion.VERSION2, session or "", clean_session=not keeps, manual_ack=keeps)
    client.reconnect_delay_set(max_delay=_LONGEST_RETRY_S)
    return client
