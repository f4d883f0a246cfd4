"""The functions that users call: ``evaluate`` and ``average_effect``."""
