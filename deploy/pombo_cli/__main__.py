from pombo_cli.main import main

main(prog_name="pombo")
