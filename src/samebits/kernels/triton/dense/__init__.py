"""Portable mode's primitives in Triton, with the bits of `native/dense/`. docs/arithmetic.md defines their results.

A kernel's text is written for a formula, the operands' types and the axes along which each operand moves. Sizes and
strides are its arguments. No tile's size can change a result.
"""
