"""Network code for training. These modules import torch, so they run only in child processes."""
