"""The subcommands of `nearfar`.

Each module has `register(commands)`, which adds its parsers and sets `run`. It imports the rest of the
package only inside `run`, so that no command pays for another's imports.
"""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
