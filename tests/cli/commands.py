from typer.testing import CliRunner

from lightning_ctx.cli import app


def _succeed(arguments):
    result = CliRunner().invoke(app, [str(part) for part in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def run(*arguments):
    """What a command prints. Its errors are raised."""
    return _succeed(arguments).stdout


def said(*arguments):
    """What a command tells its user besides its result."""
    return _succeed(arguments).stderr
