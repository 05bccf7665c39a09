# @package _global_
# The heatmap paper (Bardool et al. 2019), with a loss over every class.
defaults:
  - override /model: heatmap_fcn
