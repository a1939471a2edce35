"""The few kinds of chart that the pages use, written straight to SVG.

A general engine takes longer to start than a small run takes in all, and would have to travel inside each
page for its charts to zoom. These charts show without a script, and templates/*.js adds the rest.
"""
