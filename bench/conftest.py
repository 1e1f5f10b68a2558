import os
import sys
from pathlib import Path

# The modules import each other by name, as they do when run.py is the script.
sys.path.insert(0, str(Path(__file__).parent))
os.environ["NO_GCE_CHECK"] = "true"
