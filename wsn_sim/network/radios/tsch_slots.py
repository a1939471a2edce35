"""What happens within a TSCH slot, with Contiki-NG's timings, and what each kind of slot costs."""

from wsn_sim.network.boards import Board
from wsn_sim.network.meter import Activity
from wsn_sim.network.radios import oqpsk
from wsn_sim.units import ticks

SECURITY_BYTES = 6
OVERHEAD_BYTES = oqpsk.OVERHEAD_BYTES + SECURITY_BYTES
MAX_PAYLOAD_BYTES = oqpsk.MAX_PAYLOAD_BYTES - SECURITY_BYTES
# These three are of all that goes on air. A keep-alive is a frame with no payload.
ACK_BYTES = 25
BEACON_BYTES = oqpsk.PHY_BYTES + 35
KEEP_ALIVE_BYTES = OVERHEAD_BYTES

ACK_TICKS = ACK_BYTES * oqpsk.BYTE_TICKS
ACK_DELAY_TICKS = 1_000_000
_ACK_WAIT_TICKS = 400_000
_SLOT_TICKS = 10_000_000
_FRAME_OFFSET_TICKS = 2_120_000


class Slot:
    """The receiver listens from half a guard before the frame is due. A long guard lengthens the slot.

    Its activities are the parts of a slot, all but the time on air.
    """

    def __init__(self, guard_ticks: int, board: Board) -> None:
        self._guard_ticks = guard_ticks
        self._board = board
        self.frame_offset_ticks = max(_FRAME_OFFSET_TICKS, guard_ticks // 2)
        self.ticks = _SLOT_TICKS + 2 * (self.frame_offset_ticks - _FRAME_OFFSET_TICKS)
        self._before_sending_ticks = ticks(board.wake_s) + self.frame_offset_ticks
        self._before_listening_ticks = self._before_sending_ticks - guard_ticks // 2
        self.hearing_nothing = Activity(
            idle_ticks=self._before_listening_ticks, receive_ticks=guard_ticks, processor_c=board.listen_c
        )
        self.answering = Activity(idle_ticks=ACK_DELAY_TICKS, processor_c=board.ack_c)

    def sending(self, air_bytes: int) -> Activity:
        processor_c = self._board.frame_c + air_bytes * self._board.byte_c
        return Activity(idle_ticks=self._before_sending_ticks, processor_c=processor_c)

    def waiting_for_ack(self, comes: bool) -> Activity:
        return Activity(
            idle_ticks=ACK_DELAY_TICKS - _ACK_WAIT_TICKS // 2,
            receive_ticks=_ACK_WAIT_TICKS // 2 + ACK_TICKS if comes else _ACK_WAIT_TICKS,
            processor_c=self._board.ack_c,
        )

    def receiving(self, air_bytes: int) -> Activity:
        return Activity(
            idle_ticks=self._before_listening_ticks,
            receive_ticks=self._guard_ticks // 2 + air_bytes * oqpsk.BYTE_TICKS,
            processor_c=self._board.frame_c,
        )
