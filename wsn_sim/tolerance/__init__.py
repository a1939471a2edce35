"""Keeping a server within a tolerance of measured readings, as functions of arrays.

A *channel* is one quantity that a node measures. Its readings are whole *counts*, round(value × scale), and
its *bound* is the most counts by which the server may be wrong.

The node's side is `trends`, `forecast`, `node`, `paths` and `waiting`, over the records of `tables`. It uses
integers alone, and no memory but those records, so that it reads as C. Only a difference of two readings
can pass 32 bits. `messages` is the format in both directions. The server's side is
`tracking`, for one node, and `estimating`, for all together. `designing` learns the tables from training
rows.
"""
