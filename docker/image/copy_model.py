"""Downloads the default embedding model and copies it into the folder given."""

import shutil
import sys

from nearfar.models.model_files import DEFAULT_MODEL, locate

shutil.copytree(locate(DEFAULT_MODEL, None).folder, sys.argv[1], copy_function=shutil.copyfile)
