defaults:
  - adamw
name: SGD
momentum: 0.9
