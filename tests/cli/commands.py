from typer.testing import CliRunner

from lightning_ctx.cli import app


def run(*arguments):
    """What a command prints. Its errors are raised."""
    result = CliRunner().invoke(app, [str(part) for part in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
