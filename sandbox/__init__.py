"""A local cloud that refuses what the real ones refuse. See README.md beside this file."""
