from milbench.cli.app import app

app(prog_name="milbench")
