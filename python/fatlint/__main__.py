"""`python -m fatlint` is the program, with this interpreter's packages as the default input."""

import os
import subprocess
import sys

from ._program import environment, program


def main() -> None:
    command = [str(program()), *sys.argv[1:]]
    if sys.platform == "win32":
        # There `exec` returns to the shell at once, without the exit code.
        sys.exit(subprocess.run(command, env=environment(), check=False).returncode)
    else:
        os.execve(command[0], command, environment())


if __name__ == "__main__":
    main()
