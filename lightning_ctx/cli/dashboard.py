from typing import Annotated

from typer import Option

from lightning_ctx.core.errors import InputError


def dashboard(
    entity: Annotated[str, Option(help="The W&B user or team.")],
    project: Annotated[str, Option(help="The W&B project that holds the runs.")] = "lightning-ctx",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate the view and list its sections, offline.")
    ] = False,
) -> None:
    """Save a W&B dashboard that compares variants."""
    from lightning_ctx.run.tracking.wandb_run import connected

    try:
        from lightning_ctx.run.tracking.dashboard import build_dashboard
    except ModuleNotFoundError as error:
        raise InputError(f"{error}: pip install '.[dashboard]' in the checkout") from None

    view = build_dashboard(entity, project)
    if dry_run:
        for section in view.sections:
            print(f"{section.name}: {len(section.panels)} panels")
        return
    with connected():
        print(view.save().url)
