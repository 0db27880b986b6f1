apiVersion: v2
name: operator
version: 0.1.0
