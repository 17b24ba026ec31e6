"""Auto Scaling, ours: moto launches instances that could never become nodes."""
