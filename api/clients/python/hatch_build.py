"""Adds the client's source, which in the repository is `pombo.client`, and the licence. An sdist has its own copies."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SourceHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root).resolve()
        if (here / "PKG-INFO").exists():
            return
        repository = here.parents[2]
        source = {str(repository / "platform/pombo/client"): "pombo_client"}
        if version == "editable":  # a folder cannot be linked under another name, so this is a copy too
            build_data["force_include_editable"] |= source
        build_data["force_include"] |= source
        licence = build_data["extra_metadata" if self.target_name == "wheel" else "force_include"]
        licence[str(repository / "LICENSE")] = "LICENSE"
