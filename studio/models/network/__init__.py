"""Building and loading networks. These modules import torch, so they run only in child processes."""
