# @package _global_
# Each box also reads its track in nearby frames; with data.live=true, only in earlier ones.
defaults:
  - override /model: video
data:
  video: true
