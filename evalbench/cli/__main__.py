from evalbench.cli.main import main

main()
