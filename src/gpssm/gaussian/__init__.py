"""Gaussians, their algebra and their quadrature."""
