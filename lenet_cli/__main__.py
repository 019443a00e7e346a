from lenet_cli.cli.main import main

main()
