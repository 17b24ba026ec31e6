apiVersion: v2
name: prometheus
description: The sandbox stand-in for the chart of this name
version: 29.27.0
