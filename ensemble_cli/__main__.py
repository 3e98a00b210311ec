from ensemble_cli.cli import main

main()
