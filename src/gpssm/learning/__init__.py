"""Starting points, the trainer, and the choice among candidates."""
