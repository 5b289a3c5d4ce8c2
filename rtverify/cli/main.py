"""The `rtverify` command: finds each subcommand, and turns faults into messages and exit codes."""

import importlib
import io
import os
import signal
import sys

import click

from rtverify.cli.output import ERROR, note
from rtverify.common.addresses import shown
from rtverify.errors import RtverifyError

SECTIONS = {
    "Start here": {"demo": "demo", "init": "init", "engine": "engine", "doctor": "doctor"},
    "People": {"enroll": "enroll", "invite": "joining", "members": "members"},
    "The web pages": {"web": "web", "logins": "web"},
    "Run a door": {
        "serve": "serve",
        "controller": "controller",
        "claim": "claim",
        "watch": "watch",
        "log": "log",
        "waits": "waits",
        "keys": "keys",
        "mqtt": "mqtt",
        "backup": "backup",
        "restore": "backup",
    },
    "Recordings": {"verify": "verify", "identify": "identify", "score": "score"},
    "Train and measure": {
        "train": "train",
        "tune": "tune",
        "refine": "refine",
        "evaluate": "evaluate",
        "compare": "evaluate",
        "crossval": "study",
        "sweep": "study",
    },
}
"""Each command, under its heading in the help, and the module of this package that defines it."""

MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        module = importlib.import_module(f"rtverify.cli.{MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(str(c.name), c.get_short_help_str(68)) for c in commands])

    def invoke(self, ctx: click.Context) -> None:
        # Click would exit with 1 for these, which here means a reject.
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (KeyboardInterrupt, click.Abort):
            note("\nInterrupted.")
            sys.exit(128 + signal.SIGINT)
        except RtverifyError as error:
            note(f"Error: {error}")
            sys.exit(ERROR)
        except OSError as error:
            note(
                f"Error: {error.filename}: {error.strerror}"
                if error.filename
                else f"Error: {error}"
            )
            sys.exit(ERROR)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception:  # rtverify's own fault, and not the user's
            sys.excepthook(*sys.exc_info())
            sys.exit(ERROR)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rtverify")
def rtverify() -> None:
    """Verify a speaker at a door while they speak.

    The site is the folder in RTVERIFY_HOME, else the XDG data folder. Exit codes: 0 for success
    or accept, 1 for reject, 2 for an error.

    \b
    Examples:
      rtverify demo
      rtverify enroll alice
      rtverify serve
      rtverify claim alice
    """


def _hide_secrets_from_process_list() -> None:
    def hidden(argument: str) -> str:
        option, _, value = argument.partition("=")
        return f"{option}={shown(value)}" if option.startswith("--") and value else shown(argument)

    if (arguments := list(map(hidden, sys.argv[1:]))) != sys.argv[1:]:
        from setproctitle import setproctitle

        setproctitle(" ".join(["rtverify", *arguments]))


def main() -> None:
    _hide_secrets_from_process_list()
    # rtverify spreads work over cores itself; idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    rtverify(prog_name="rtverify")
