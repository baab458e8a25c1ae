from causaldisc.cli.main import main

main()
