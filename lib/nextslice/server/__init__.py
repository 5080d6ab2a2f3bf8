"""The MONAI Label app: tasks, datastore, routes and guard. Only this package imports monailabel."""

import sys
from types import ModuleType

# MONAI Label imports it for a conversion that we never ask for. The real one fails at import with pydicom 3.
sys.modules.setdefault("pydicom_seg", ModuleType("pydicom_seg"))
