"""Spares the garbage collector the objects that a framework's modules make as they are imported.

`make test-setup` has each interpreter in `.venv` import this at its start. The tests import
TensorFlow in over a hundred processes, and a third of each one's time went to collections that
found nothing. Once the import has ended, the collector treats new objects as it always does.
"""

import gc
import sys
from importlib.machinery import PathFinder, SourceFileLoader

FRAMEWORKS = ("tensorflow", "tf_keras")


class Loader(SourceFileLoader):
    def exec_module(self, module):
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            super().exec_module(module)
        finally:
            gc.freeze()
            if was_enabled:
                gc.enable()


class Finder:
    def find_spec(self, name, path, target=None):
        if name not in FRAMEWORKS:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder())
