"""Fine-tuning the heads of a cascade for one camera."""
