from spikedet.cli import main

main()
