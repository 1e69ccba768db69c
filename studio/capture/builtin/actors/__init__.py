"""Procedural meshes of drones, payloads, birds and distractors."""
