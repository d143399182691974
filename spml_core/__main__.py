from spml_core.cli.main import main

main()
