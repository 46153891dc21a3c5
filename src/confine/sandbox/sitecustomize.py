"""Python runs this at its start, in the sandbox on macOS.

pip 24.2 and later has the system verify certificates, which the sandbox does not allow. Where that
module cannot be imported, pip uses its own authorities. Its option for this is no way out, because
an older pip refuses to start when it is set.
"""

import importlib
import os
import sys

sys.modules["pip._vendor.truststore"] = None  # type: ignore[assignment]

# This file hides the installation's own sitecustomize, which Homebrew's Python depends on.
_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != _here]
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = _this
