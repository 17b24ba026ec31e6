"""What the end-to-end tests share. `tests/conftest.py` hands it out as fixtures."""
