defaults:
  - adamw
name: Adam
