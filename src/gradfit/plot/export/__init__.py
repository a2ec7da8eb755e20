"""Figures and tables as images, GIFs and HTML."""
