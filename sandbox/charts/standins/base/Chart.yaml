apiVersion: v2
name: base
description: The sandbox stand-in for the Istio chart of this name
# The repository sets the version that is asked for.
version: 0.0.0
