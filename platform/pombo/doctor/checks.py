"""The order of the checks, and what each needs of those before it."""

from collections.abc import Sequence

from pombo.doctor import kafka, master_key, postgres, variables
from pombo.doctor.report import Report

_MAX_SECRETS_SECONDS = 600


async def examine(unknown_variables: Sequence[str]) -> Report:
    """Checks this process's environment. `unknown_variables` are warnings that the caller has found."""
    report, settings = Report(), None
    async with report.check("settings") as check:
        for warning in unknown_variables:
            check.add("warning", warning)
        settings, bad = variables.load(check)
        variables.examine(check, settings)
    if settings is None:
        return report

    await postgres.examine(report, settings)
    async with report.check("master_key", _MAX_SECRETS_SECONDS) as check:
        master_key.examine_form(check, settings)
        if any(each.check == "schema" and each.status in ("error", "skipped") for each in report.findings):
            check.add("skipped", "comparing it with the stored secrets needs the schema")
        else:
            await master_key.examine_stored(check, settings)
    # With a default in place of one of these, the checks would be of another cluster or other topics.
    if misleading := [name for name in bad if name.startswith(("POMBO_KAFKA", "POMBO_TOPIC_PREFIX"))]:
        report.skip("kafka", "acls", "topics", "kafka_clock", reason=f"it needs a valid {misleading[0]}")
    else:
        await kafka.examine(report, settings)
    return report
