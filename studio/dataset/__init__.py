"""The project directory and its database, images, splits, imports and exports."""
