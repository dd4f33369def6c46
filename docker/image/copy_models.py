"""Downloads the default models and copies them into the folder given, for NEARFAR_EMBEDDING_BUNDLE."""

import shutil
import sys
from pathlib import Path

from nearfar.models.model_files import DEFAULT_MODEL, locate
from nearfar.models.multilingual import MULTILINGUAL_MODEL, locate_multilingual

for name, files in (
    (DEFAULT_MODEL, locate(DEFAULT_MODEL, None)),
    (MULTILINGUAL_MODEL, locate_multilingual(None)),
):
    shutil.copytree(files.folder, Path(sys.argv[1], Path(name).name), copy_function=shutil.copyfile)
