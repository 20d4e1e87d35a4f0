from ray_paprika.cli.main import main

main()
