name: CosineAnnealingLR
T_max: ${trainer.max_epochs}
