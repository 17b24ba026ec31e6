"""EKS, ours: moto has no add-ons, access entries, version updates or waiting."""
