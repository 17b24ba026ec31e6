"""Faults, written once for every kind of resource. docs/reliability.md says what they show."""
