"""The heatmap paper's four probes: which rules of the synthetic scenes has a model learned?"""
