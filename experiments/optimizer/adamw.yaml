# Any class in torch.optim, with its arguments: optimizer.name=RMSprop +optimizer.alpha=0.9
name: AdamW
lr: ${recipe.learning_rate}
weight_decay: ${recipe.weight_decay}
