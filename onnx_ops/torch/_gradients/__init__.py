"""Derivatives. The outputs of an operator that has no module here carry no gradient.

A module has the operator's name, and `setup_context` and `backward` as `register_autograd` takes.
"""
