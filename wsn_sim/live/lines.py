"""Lines from a file or a pipe, in memory that does not grow with their length."""

import zlib
from collections.abc import Iterator
from io import FileIO

from wsn_sim.live.state import Bookmark
from wsn_sim.live.uplinks import LONGEST_LINE_BYTES

_READ_BYTES = 2**22


class LineReader:
    """Gives the lines of each read together. `bookmark` is always at the end of the last whole line given."""

    def __init__(self, stream: FileIO) -> None:
        self._stream = stream
        self.bookmark = Bookmark()

    def resume(self, bookmark: Bookmark) -> None:
        """Go on from a bookmark if the file is the same up to there, and otherwise from its start."""
        read = Bookmark()
        while data := self._stream.read(min(_READ_BYTES, bookmark.size_bytes - read.size_bytes)):
            read = _moved(read, data)
        if read == bookmark:
            self.bookmark = bookmark
        else:
            self._stream.seek(0)

    def __iter__(self) -> Iterator[list[bytes]]:
        read = self.bookmark
        unfinished = b""
        while data := self._stream.read(_READ_BYTES):
            *lines, rest = data.split(b"\n")
            if lines:
                lines[0] = unfinished + lines[0]
                unfinished = b""
                read = self.bookmark = _moved(read, memoryview(data)[: len(data) - len(rest)])
                yield lines
            read = _moved(read, rest)
            # One byte too many is enough to have the line passed over.
            unfinished = (unfinished + rest)[: LONGEST_LINE_BYTES + 1]
        if unfinished:
            yield [unfinished]


def _moved(bookmark: Bookmark, data: bytes | memoryview) -> Bookmark:
    return Bookmark(bookmark.size_bytes + len(data), zlib.crc32(data, bookmark.checksum))
