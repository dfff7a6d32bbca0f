from toolproof_cli.main import main

main()
