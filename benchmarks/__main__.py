"""Every benchmark in turn, as Markdown table rows: python -m benchmarks"""

import subprocess
import sys

for name in (
    "star",
    "quiet",
    "crowded",
    "simulation",
    "commands",
    "filters",
    "kalman",
    "linear",
    "graphs",
    "thesis",
    "fitting",
    "studies",
    "radio",
    "schemes",
    "tolerance",
    "news",
    "serving",
):
    print(f"\n## {name}\n\nWhat | Ours | Peer | Target\n---|---|---|---", flush=True)
    # A process each, so that none is warmed or slowed by another's caches and threads.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
