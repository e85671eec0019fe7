"""What any program needs: files, text, signals, memory, output and random streams."""
