"""A program that downloads one package: `conda SPEC FOLDER` or `maven ARTIFACTS FOLDER`.

Progress goes to standard output, and the cause of a failure to standard error.
"""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def from_maven(artifacts: str, folder: Path, scratch: Path, progress: Progress) -> None:
    import jgo.maven

    task = progress.add_task(folder.name, total=None)
    # A repository of its own, because jgo takes a half-written file for a whole one.
    context = jgo.maven.MavenContext(repo_cache=scratch, timeout=60)
    coordinates = [artifact.rsplit(":", 1) for artifact in artifacts.split("+")]
    roots = [context.create_dependency(f"{name}:jar:{version}:compile") for name, version in coordinates]
    direct, transitive = context.resolver.resolve(roots)
    needed = [*direct, *(each for each in transitive if each.scope in ("compile", "runtime"))]
    progress.update(task, total=len(needed))
    with ThreadPoolExecutor(8) as pool:
        for jar in pool.map(lambda each: each.artifact.resolve(), needed):
            shutil.move(jar, folder)
            progress.advance(task)


async def from_conda(spec: str, folder: Path, scratch: Path, progress: Progress) -> None:
    import rattler

    task = progress.add_task(folder.name, total=None)
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=scratch),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    progress.update(task, total=len(records))
    install = asyncio.ensure_future(rattler.install(records, folder, cache_dir=scratch, show_progress=False))
    while not install.done():
        await asyncio.wait([install], timeout=0.2)
        progress.update(task, completed=len(list(folder.glob("conda-meta/*.json"))))
    install.result()


def main(source: str, package: str, folder: Path) -> int:
    scratch = folder / ".download"
    columns = TextColumn("  {task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    try:
        shutil.rmtree(folder, ignore_errors=True)
        scratch.mkdir(parents=True)
        with Progress(*columns, redirect_stderr=False) as progress:
            if source == "maven":
                from_maven(package, folder, scratch, progress)
            else:
                asyncio.run(from_conda(package, folder, scratch, progress))
    except Exception as error:
        print("Error:", *str(error).split(), file=sys.stderr)
        return 1
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    status = main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    sys.stdout.flush()
    os._exit(status)  # rattler's threads may still call into an interpreter that is shutting down
