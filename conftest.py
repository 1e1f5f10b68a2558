import os

# TensorFlow and cloud SDKs must not ask a metadata address, however the tests are started.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
