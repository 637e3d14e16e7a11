"""Using what a fit is unsure of: functions for other tools, experiments and plans."""
