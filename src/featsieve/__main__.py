from featsieve.cli import main

main()
