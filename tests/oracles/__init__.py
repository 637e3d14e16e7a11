"""Slow, plain answers in NumPy and SciPy. Nothing here imports JAX or gpssm."""
