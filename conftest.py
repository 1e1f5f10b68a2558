import os
import signal

# TensorFlow and cloud SDKs must not ask a metadata address, however the tests are started.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Under nohup or in the background these are ignored, which the commands under test would inherit.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
