# The heatmap paper's scenes, seen by a simulated detector. Nothing to download.
scenes: 5000
flip: false  # people stand left of cars
detector:
  seed: 0
