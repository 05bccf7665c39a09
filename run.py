"""python run.py experiment=NAME [key=value ...]"""

from lightning_ctx.cli.run import main

if __name__ == "__main__":
    main()
