# @package _global_
# Several sources become one set of boxes. With files: data=files data.detections=[A,B]
defaults:
  - override /model: fusion
data:
  sources:  # three simulated detectors
    - {}
    - {evidence: 0.3, jitter: 0.04}  # less sure, with tighter boxes
    - {evidence: 1.5, jitter: 0.08, background: 24.0}  # surer, looser, with more false alarms
