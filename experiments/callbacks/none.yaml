# Callbacks besides those that every run has. Add any by its class:
# +callbacks.timer._target_=pytorch_lightning.callbacks.Timer +callbacks.timer.duration=00:01:00:00
{}
