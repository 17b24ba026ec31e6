apiVersion: v2
name: aws-load-balancer-controller
description: The sandbox stand-in for the chart of the AWS Load Balancer Controller
version: 3.5.0
