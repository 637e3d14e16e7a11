"""States given dynamics: linearisers, filter, smoothers and particles. No GPs here."""
