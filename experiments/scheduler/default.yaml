# one_cycle, constant, or any class in torch.optim.lr_scheduler with its arguments.
name: ${recipe.schedule}
