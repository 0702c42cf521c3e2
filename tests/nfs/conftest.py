import os

# `scripts/test --nfs` runs these inside `sandbox --nfs`.
collect_ignore = [] if "SANDBOX_SHARED" in os.environ else ["guest"]
