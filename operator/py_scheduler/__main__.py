from py_scheduler.cli.main import main

main(prog_name="py-scheduler")
