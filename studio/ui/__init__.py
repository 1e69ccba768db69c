"""The Qt desktop user interface. No other package imports Qt."""
