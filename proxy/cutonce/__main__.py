from cutonce.cli import main

main(prog_name="cutonce")
