"""The program that a notebook target starts: `python THIS_FOLDER NOTEBOOK`."""

import sys

if __name__ == "__main__":
    # Python put this folder on the path.
    del sys.path[0]
    from samebits.startup.notebook.program import main

    main(sys.argv[1])
