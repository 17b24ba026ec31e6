"""Google Cloud: GKE, and as much of Compute Engine as a cluster stands on."""
