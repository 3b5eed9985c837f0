"""What leaves a run: its standard output, its files, and the values left in `__main__`.

Equal bytes need no more thought. Outputs whose bytes differ are turned into lines of text, and each word that differs
must be shown to be bookkeeping. Whatever is not recognised is a difference.
"""
