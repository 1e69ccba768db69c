"""The built-in OpenGL simulator."""
