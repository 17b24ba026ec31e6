apiVersion: v2
name: cluster-autoscaler
description: The sandbox stand-in for the chart of the Cluster Autoscaler, which here scales nothing
version: 9.60.0
