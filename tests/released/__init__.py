"""Databases as releases left them. A recording is never made again once its version is released."""
