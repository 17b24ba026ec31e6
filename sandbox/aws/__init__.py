"""AWS: moto behind a gateway that adds the real refusals, and the services that moto lacks."""

import os

# moto reads these while it is being imported.
os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("MOTO_ACCOUNT_ID", None)
