"""Measurements of speed. Run each as `python -m benchmarks.NAME`, on an idle machine."""
