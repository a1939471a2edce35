"""Schemes for linear dynamical systems. docs/linear.md describes them."""
