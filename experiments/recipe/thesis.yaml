# Thesis, section 4.4: Adam at 1e-5, one image a step, dropout 0.3.
images_per_step: 1
learning_rate: 1e-5
weight_decay: 0.0
schedule: constant
dropout: 0.3
anchor: 0.0
cut_share: 0.0
