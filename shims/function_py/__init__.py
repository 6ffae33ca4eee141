"""The parts of function.py."""
