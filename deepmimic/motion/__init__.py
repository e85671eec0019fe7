"""Motion data and its maths. NumPy only: nothing here imports the simulator."""
