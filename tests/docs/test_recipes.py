"""The manual's recipes, typed into a shell as they are written."""

import re
import sys
from pathlib import Path

import pytest

from pombo_cli import data_dir
from pombo_cli.embedded.ports import free_port
from tests.support.manual import section
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.terminal import shell


async def is_failing(tenant):
    [only] = expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"]
    return only["health"]["state"] == "failing"


async def is_drained(tenant):
    return (await tenant.stats())["completed"] == 3


async def has_a_dead_letter(tenant):
    return await tenant.dead()


@pytest.mark.parametrize(
    ("page", "recipe", "program", "moments"),
    [
        (
            "webhooks.md",
            "An endpoint was down",
            "endpoint.py",
            {"for n in": is_failing, "subscription retry": is_drained},
        ),
        ("pull-and-streams.md", "A pool of workers", "worker.py", {"for file in": has_a_dead_letter}),
    ],
    ids=["endpoint", "workers"],
)
async def test_a_recipe_prints_what_it_shows(tenant, tmp_path, page, recipe, program, moments):
    """`moments` are what comes about, while a person reads on, after the commands that hold these words."""
    text = section(page, recipe).replace("8000", str(free_port()))
    [source] = re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
    (tmp_path / program).write_text(source)
    (tmp_path / ".pombo").mkdir()
    data_dir.write_variables(tmp_path / ".pombo/env", tenant.env)
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.M | re.S)
    assert len(steps) == text.count("```sh")
    async with shell(tmp_path) as type_in:
        await type_in(f'PATH="{Path(sys.executable).parent}:$PATH"\n', "")
        for commands, output in steps:
            await type_in(commands, output)
            for words, has_come in moments.items():
                if words in commands:
                    await eventually(lambda has_come=has_come: has_come(tenant))
