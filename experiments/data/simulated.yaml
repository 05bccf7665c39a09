# The simulated detector over any annotations: data.annotations=A
# These settings give 100 rows an image and about RetinaNet's 35 AP on COCO's layouts.
detector:
  seed: 0
  evidence: 0.7
  jitter: 0.065
  margin: 4.4
  duplicates: 0.3
  loose: 1.5
  background: 120.0
  background_evidence: -3.2
