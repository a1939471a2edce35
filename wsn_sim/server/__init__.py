"""From a design and timed frames to estimates. It knows nothing of SimPy or the truth."""

from wsn_sim.server.design import NetworkDesign
from wsn_sim.server.frame_log import read_frames
from wsn_sim.server.server import Answer, Server

__all__ = ["Answer", "NetworkDesign", "Server", "read_frames"]
