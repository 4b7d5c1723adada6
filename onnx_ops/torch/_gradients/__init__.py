"""Derivatives. The outputs of an operator that has no module here carry no gradient.

A module has the operator's name, and `with_gradient(operator, *arguments)` as its autograd kernel.
"""
