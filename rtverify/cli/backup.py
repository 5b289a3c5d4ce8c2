"""`backup` and `restore`."""

from pathlib import Path

import click

from rtverify.cli.output import agreed, note, say
from rtverify.errors import SiteError
from rtverify.store.home import Home

ARCHIVE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=ARCHIVE)
def backup(file: Path) -> None:
    """Copy the whole site to one file.

    It holds people's voices and the keys, unencrypted: guard it as you do the site.

    \b
    Example:
      rtverify backup site.zip
    """
    from rtverify.site.backup import back_up

    back_up(Home.find(), file)
    say(f"Wrote {file}.")


@click.command()
@click.argument("file", type=ARCHIVE)
@click.option("--yes", is_flag=True, help="Do not ask.")
def restore(file: Path, yes: bool) -> None:
    """Replace the site with a backup, after saying what that loosens.

    Stop the daemon first. The audit log is kept.

    \b
    Example:
      rtverify restore site.zip
    """
    from rtverify.site import backup as backups
    from rtverify.store.comparison import Changes

    def agree(changes: Changes) -> bool:
        if changes.unknown:
            note(f"Everyone in the backup is listed, because {changes.unknown}.")
        if changes.let_back_in or not (changes.loosened or changes.keys_let_back_in):
            note(f"It would let back in: {', '.join(changes.let_back_in) or 'nobody'}.")
        for loosening in changes.loosened:
            note(f"It would loosen the site: {loosening}.")
        if changes.settings_changed:
            note(f"These settings would change: {', '.join(changes.settings_changed)}.")
        if changes.damaged:
            note(f"These voiceprints are damaged in the backup: {', '.join(changes.damaged)}.")
        if changes.keys_let_back_in:
            note(f"These keys would work again: {', '.join(changes.keys_let_back_in)}.")
        if changes.lost:
            note(
                f"These people are not in the backup, and would be lost: {', '.join(changes.lost)}."
            )
        return yes or agreed("Restore?")

    if not backups.restore(Home.find(), file, agree):
        raise SiteError("nothing was restored: answer y, or add --yes")
    say(f"Restored {file}.")
