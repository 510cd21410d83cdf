apiVersion: v2
name: py-scheduler
description: A gang scheduler for training and multi-node inference jobs
type: application
version: 0.1.0
appVersion: 0.1.0
