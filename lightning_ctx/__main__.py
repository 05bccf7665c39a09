from lightning_ctx.cli import main

main()
