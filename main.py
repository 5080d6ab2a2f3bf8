"""What `monailabel start_server --app .` loads. The class is in the package, so that a wheel has it too."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "lib"))

from nextslice.server.monailabel.app import NextSliceApp

__all__ = ["NextSliceApp"]
