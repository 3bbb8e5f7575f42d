"""Speed, as ratios to a floor that is measured in the same run. Run one with `python -m benchmarks.NAME`."""
