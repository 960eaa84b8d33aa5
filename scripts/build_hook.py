"""The build hook that compiles the kernels into the wheel, or into the checkout for an editable install."""

import compileall
import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompilationHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run([sys.executable, "-m", "bnspark.precompilation"], cwd=self.root, check=True)
        if version == "editable":  # Installers byte-compile only the files that they copy.
            compileall.compile_dir(f"{self.root}/bnspark", quiet=1)
        # git ignores the directory, and so would the build.
        build_data["artifacts"].append(f"/bnspark/jit/precompiled/bnspark-{sys.implementation.cache_tag}/")
