"""Policies from the checkpoints of other libraries, none of which has to be installed."""
