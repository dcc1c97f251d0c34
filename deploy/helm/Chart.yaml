apiVersion: v2
name: pombo
description: Pombo's API, gateway and processors, on your own Kafka and Postgres.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
