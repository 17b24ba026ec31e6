apiVersion: v2
name: grafana
description: The sandbox stand-in for the chart of this name
version: 12.11.1
