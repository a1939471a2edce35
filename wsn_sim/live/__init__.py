"""The simulator's own server, on uplinks from a real LoRaWAN network. docs/serve.md is its manual.

An uplink goes through `uplinks` (JSON to fields), `timeline` (is its time believable?), `payloads` (is it a
frame of this design?) and `devices` (is it new, and of which epoch?) to `wsn_sim.server`. `live_server` joins
these, and `serving` feeds it from a file, a pipe or a broker.
"""
