"""CloudFormation, ours: moto has no stack states, rollback, rolling updates, scaling policies or alarms."""
