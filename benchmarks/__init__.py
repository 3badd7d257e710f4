"""Speed, memory and endurance, measured from outside. `python -m benchmarks` prints the main table."""
