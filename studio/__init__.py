"""SimD3 Studio: capture, review, export and train drone-or-bird detectors."""

__version__ = "0.1.0"
