from nextslice.cli import main

main()
