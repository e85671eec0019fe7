"""Environments of gym and gymnasium, behind one checked interface."""
