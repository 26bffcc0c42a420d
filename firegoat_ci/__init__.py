"""Firegoat CI: can coding agents still succeed with your product?"""
