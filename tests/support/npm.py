"""npm packages that the tests run against Pombo, installed once into the user's cache."""

import asyncio
import hashlib
from pathlib import Path

import platformdirs

from pombo_cli.embedded.child import try_lock
from tests.support.stack import run

CLIENTS = (
    "eventsource-2@npm:eventsource@2.0.2",
    "eventsource-4@npm:eventsource@4.1.1",
    "eventsource-5@npm:eventsource@5.1.7",
    "standardwebhooks@1.4.2",
)
TYPESCRIPT = (
    "eslint@9.39.5",
    "openapi-fetch@0.17.0",
    "openapi-typescript@7.13.0",
    "typescript@5.9.3",
    "typescript-eslint@8.77.0",
)
ACCESSIBILITY = ("axe-core@4.14.1",)
_OPTIONS = ("--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts")


async def project(folder, packages):
    """Make `folder` a Node.js project of ES modules that can import these packages."""
    name = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    cache = platformdirs.user_cache_path("pombo") / f"npm-{name}"
    cache.mkdir(parents=True, exist_ok=True)
    with Path(f"{cache}.lock").open("w") as lock:
        while not try_lock(lock):
            await asyncio.sleep(0.2)
        if not (cache / ".complete").exists():
            done = await run("npm", "install", "--prefix", cache, *_OPTIONS, *packages, timeout=600)
            assert done.returncode == 0, done.stderr
            (cache / ".complete").touch()
    (folder / "node_modules").symlink_to(cache / "node_modules")
    (folder / "package.json").write_text('{"type": "module"}')
    return folder
