"""The `pombo` command. A subcommand's module is imported only when it runs, so that the rest start fast."""

import gc
import importlib
import os
from pathlib import Path
from typing import Any

import click

from pombo.errors import PomboError, SetupError
from pombo_cli import data_dir, variables

# Each is `pombo_cli.commands.<name>:command`.
COMMANDS = {
    "Run": {
        "up": "Run everything on this machine, with its own Kafka and Postgres.",
        "migrate": "Bring tables and topics up to date.",
        "api": "Run the API.",
        "gateway": "Run the gateway for providers' webhooks.",
        "process": "Run the processors.",
        "relay": "Publish the rows of a table in your own Postgres.",
    },
    "Operate": {
        "doctor": "Check the settings, Postgres, Kafka and the clocks.",
        "workspace": "Create, list, disable, enable and delete workspaces.",
        "key": "Create, list, update and revoke keys; rotate the master key.",
        "aside": "List, run again and discard the records that a stage set aside.",
    },
    "Use": {
        "publish": "Publish events.",
        "subscription": "Create, list, steer and repair subscriptions.",
        "pull": "Pull a subscription's messages.",
        "tail": "Print events as they are stored.",
        "listen": "Forward events to a local URL as webhooks.",
        "events": "Search the kept events, or show what became of one.",
        "dead": "List, replay and discard dead letters.",
        "customer": "List and delete customers, and give them access.",
        "erasure": "Erase a person's events.",
        "source": "Take events from other services' webhooks, or from Kafka.",
        "type": "Declare, list and export types of event.",
        "settings": "Show and change the workspace's settings.",
        "stats": "Show the workspace's figures.",
        "bench": "Measure throughput and latency.",
    },
}
_LOGGING = ("migrate", "api", "gateway", "process", "doctor")  # these give their warnings themselves


def _note_data_dir(context: click.Context, option: click.Parameter, folder: Path | None) -> None:
    if folder:
        os.environ[data_dir.VARIABLE] = str(folder)
    if context.parent:
        data_dir.adopt_env()


_data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=_note_data_dir,
    help="The folder of a running `pombo up`, whose `env` file gives the variables that are not set. "
    f"[default: ${data_dir.VARIABLE}, or {data_dir.DEFAULT}]",
)


def _read_env_file_in(command: click.Command) -> None:
    """A command with a `--data-dir` of its own is left alone."""
    if all(parameter.name != "data_dir" for parameter in command.params):
        _data_dir_option(command)
        for subcommand in getattr(command, "commands", {}).values():
            _read_env_file_in(subcommand)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        if cmd_name in _LOGGING:
            variables.drop_foreign()
        gc.disable()  # importing makes many objects, and little garbage
        command: click.Command = importlib.import_module(f"pombo_cli.commands.{cmd_name}").command
        gc.enable()
        _read_env_file_in(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(12), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SetupError, PomboError) as error:
            raise click.ClickException(" ".join(str(error).split())) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="pombo")
@_data_dir_option
@click.pass_context
def main(context: click.Context) -> None:
    """Pombo, an event platform on Kafka and Postgres. Start with `pombo up`."""
    if (name := context.invoked_subcommand) not in _LOGGING:
        for warning in (
            variables.misspelt_by_client() if name in COMMANDS["Use"] else variables.drop_unknown()
        ):
            click.echo(f"Warning: {warning}", err=True)
