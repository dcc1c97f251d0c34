"""What `deploy/Dockerfile` gives a container, for the tests that run one as a local process."""

import functools
import json
import re
import subprocess

from tests.support.manual import ROOT

_LAST_STAGE = (ROOT / "deploy/Dockerfile").read_text().rpartition("\nFROM ")[2]
# A mount that another covers cannot be changed, so it is the result that is checked.
_READ_ONLY = """
    while read -r _ folder _; do
        case $folder in /proc | /proc/* | /sys | /sys/*) ;; *) mount -o remount,bind,ro "$folder" 2>/dev/null ;; esac
    done < /proc/self/mounts
    for folder in . /tmp /var/tmp /dev/shm; do [ -w "$folder" ] && exit 1; done
    exec unshare --map-user="$0" --map-group="$0" "$@"
"""


def _instruction(name):
    return re.findall(rf"^{name} (.*)", _LAST_STAGE, re.M)[-1]


ENTRY_POINT = json.loads(_instruction("ENTRYPOINT"))
USER = int(_instruction("USER"))
ENV = dict(pair.split("=") for pair in _instruction("ENV").split() if not pair.startswith("PATH="))


@functools.cache
def _has_namespaces():
    return (
        subprocess.run("unshare --map-root-user --mount true", shell=True, capture_output=True).returncode
        == 0
    )


def confined(user, command):
    """The command as that user, with no capability and nowhere to write; or as it is, where the system cannot do that."""
    if not _has_namespaces():
        return command
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", _READ_ONLY, str(user), *command]
