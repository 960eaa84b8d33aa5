from bnspark.cli import run

run()
