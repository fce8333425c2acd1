"""The SQL export. To add a dialect, subclass `Dialect` in dialects.py and list it in `DIALECTS`."""
