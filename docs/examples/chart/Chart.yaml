apiVersion: v2
name: prices
version: 0.1.0
