"""From a scenario to what a real network runs: C for each node, and the design for the server."""
