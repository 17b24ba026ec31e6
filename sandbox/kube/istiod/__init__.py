"""A simulated istiod: its CA, its webhooks and its hold on remote clusters. It serves no xDS."""
