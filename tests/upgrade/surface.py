"""The names that programs rely on, one a line, read from what runs."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.pairing import pair
from tests.support.stack import PROVIDER_SECRETS
from tests.support.tenant import expect

# What `names` needs.
PERMISSIONS = ("event.publish", "subscription.write", "stats.read", "channel.write")

# Runs in a process of the release.
_PYTHON_NAMES = """
import inspect, click, pombo, pombo.client
from pombo.settings import Settings
from pombo_cli.main import main

def show_command(path, command):
    print("command", path)
    context = click.Context(command)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for number, argument in enumerate(arguments):
        print("command", path, "argument", number)
    for option in (each for each in command.params if each not in arguments):
        for flag in option.opts + option.secondary_opts:
            print("command", path, flag)
            if isinstance(option.default, (str, int, float)) and not option.is_flag:
                print("command", path, flag, "=", option.default)
            for choice in getattr(option.type, "choices", ()):
                print("command", path, flag, choice)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        show_command(f"{path} {name}", command.get_command(context, name))

def show_name(path, value):
    print("python", path)
    if inspect.isfunction(value):
        for number, each in enumerate(inspect.signature(value).parameters.values()):
            place = number if each.kind < each.VAR_POSITIONAL else each.kind.name.lower()
            print("python", path, place, each.name, "" if each.default is each.empty else "optional")
    elif inspect.isclass(value):
        for name, member in inspect.getmembers(value):
            if not name.startswith("_") or inspect.isfunction(member):
                if not name.startswith("_") or name.endswith("__"):
                    show_name(f"{path}.{name}", member)

show_command("pombo", main)
for name, field in Settings.model_fields.items():
    print("setting", f"POMBO_{name.upper()}", "=", field.default)
for module in (pombo, pombo.client):
    for name in module.__all__:
        show_name(f"{module.__name__}.{name}", getattr(module, name))
"""


def _fields(document, schema, path):
    """The paths of a schema's fields and the values of its enumerations, whichever components hold them."""
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for name, part in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(document, part, f"{path}.{name}")
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ()), *items):
        yield from _fields(document, part, path)


def _openapi_names(document):
    """Generated clients name their methods after the operations, and their types after the schemas."""
    yield from (f"schema {name}" for name in document["components"]["schemas"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            name = operation["operationId"]
            yield f"route {name} {method.upper()} {path}"
            yield from (
                f"route {name} {each['in']} {each['name']}" for each in operation.get("parameters", ())
            )
            answers = {status: each for status, each in operation["responses"].items() if status < "3"}
            for part, body in {"body": operation.get("requestBody", {}), **answers}.items():
                yield from (f"route {name} {part}",) if body else ()
                for content in body.get("content", {}).values():
                    yield from _fields(document, content.get("schema", {}), f"route {name} {part} ")


def _metric_names(role, text):
    for family in text_string_to_metric_families(text):
        if family.name.startswith("pombo_"):
            for sample in family.samples:
                yield f"metric {role} {sample.name} {family.type}"
                yield from (f"metric {role} {sample.name} label {label}" for label in sample.labels)


async def names(release, deployment, tenant, receiver):
    """A provider's event is first delivered as a webhook, so that every metric has a series."""
    receiver.answer = 200
    await tenant.subscribe(url=receiver.url)
    await pair(tenant, deployment.gateway_url, PROVIDER_SECRETS["WAHA_WEBHOOK_HMAC_KEY"])
    await tenant.stats_reach(completed=1)
    found = {line.strip() for line in (await release.python(deployment, _PYTHON_NAMES)).splitlines()}
    found.update(_openapi_names(expect(await tenant.http.get(f"{deployment.url}/openapi.json"), 200)))
    for role in ("api", "gateway", "process"):
        found.update(
            _metric_names(role, (await tenant.http.get(f"{deployment.role(role).url}/metrics")).text)
        )
    return found


def examples(release):
    """The Python and SQL examples of the release's manual that use Pombo's own names, by page and language."""
    return {
        page: {
            language: re.findall(
                rf"^```{language}\n(.*?)^```", (release.root / "docs" / page).read_text(), re.M | re.S
            )
            for language in ("python", "sql")
        }
        for page in ("client.md", "publishing.md", "providers.md")
    }
