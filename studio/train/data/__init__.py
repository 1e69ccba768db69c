"""Training data: crops of images, and their augmentation."""
