# @package _global_
# The published peer (Pato et al. 2020).
defaults:
  - override /model: recurrent
