apiVersion: v2
name: jaeger
description: The sandbox stand-in for the chart of this name
version: 4.11.1
