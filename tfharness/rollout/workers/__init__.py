"""Objects that live in other processes, and are called side by side."""
