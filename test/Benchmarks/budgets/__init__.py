"""The parts of the benchmark of algorithms and plans, planning.py."""
