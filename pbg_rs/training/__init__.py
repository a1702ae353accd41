"""Training on one machine. `session.py` starts a run, and `loop.py` is its loop."""
