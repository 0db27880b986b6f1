apiVersion: shop.example.com/v1
kind: Widget
metadata:
  name: first
spec:
  size: 3
