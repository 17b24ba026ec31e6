apiVersion: v2
name: kiali-server
description: The sandbox stand-in for the chart of this name
version: 2.29.0
