"""Optical flow and depth: estimating them, drawing them and caching them."""
